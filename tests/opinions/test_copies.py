"""Telling copies of an image from other images."""

import io

import numpy as np
import pytest
from PIL import Image

from segtrust.opinions.copies import find_copies, thumbnail
from tests.scenes import scene


def copies_among(images, originals):
    return find_copies(*(np.stack(list(map(thumbnail, each))) for each in (images, originals))).tolist()


def as_small_jpeg(image):
    Image.fromarray(image).resize((96, 72)).save(file := io.BytesIO(), "JPEG", quality=50)
    return np.array(Image.open(file))


@pytest.mark.parametrize("originals", [1, 6])
def test_changed_copies_are_found_and_other_scenes_are_not(originals):
    images = [scene(seed, shape=(96, 128))[2] for seed in range(12)]
    image = images[0]
    changed = [image, as_small_jpeg(image), (image / 255) ** 0.7, image[:, ::-1], np.rot90(image), image[1:, 2:]]
    assert copies_among([*changed, *images[6:]], images[:originals]) == [True] * 6 + [False] * 6
    assert copies_among([image], [image]) == [True]


def test_scans_that_share_their_anatomy_are_no_copies_and_nor_are_blank_ones():
    anatomy, *patients = (scene(seed, shape=(6, 32, 32))[2].astype(np.float32) for seed in range(13))
    scans = [2 * anatomy + patient for patient in patients]
    assert copies_among([scans[0][::-1], *scans[6:]], scans[:6]) == [True] + [False] * 6
    assert copies_among([0 * anatomy + 7], scans) == [False]
