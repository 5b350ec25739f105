import io

import numpy as np
import pytest
from PIL import Image

from segtrust import InputError
from segtrust.report import views
from segtrust.report.picture import draw, png

NAMES, COLOURS = ["air", r"$\broken$", "_hidden"], np.array([[0, 0, 0], [250, 0, 0], [0, 0, 250]], np.uint8)
SEGMENTS = {
    "class": np.arange(3),
    "size": np.array([100, 20, 10]),
    "iou_estimate": np.array([0.0, 0.95, 0.05]),
    "background": np.array([True, False, False]),
}


def volume():
    ids = np.zeros((6, 10, 12), np.int32)
    ids[1, 2:6, 2:7], ids[4, 5:7, 3:8], ids[:, 0] = 1, 2, -1
    return ids


def test_a_volume_shows_its_most_doubtful_slice_with_names_as_text():
    figure = draw(volume(), SEGMENTS, NAMES, COLOURS, title=r"$\title$")
    prediction = figure.axes[0].images[0].get_array()
    assert figure.get_suptitle() == r"$\title$ (slice 4)"
    assert prediction[5, 3, 2] > 180 and len(set(prediction[1, 1])) == 1
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_hidden"]
    assert Image.open(io.BytesIO(png(figure))).width > 500


def test_the_graph_joins_the_centres_of_the_segments_in_view():
    centres, edges = np.array([[5.0, 9.0], [3.5, 4.0], [5.5, 5.0]]), np.array([[0, 1], [0, 2]])
    ids = volume()[1]
    figure = draw(ids, SEGMENTS, NAMES, COLOURS, p_error=np.zeros(ids.shape), edges=edges, centres=centres)
    assert len(figure.axes) == 4
    np.testing.assert_array_equal(figure.axes[3].collections[0].get_segments(), [[[9, 5], [4, 3.5]]])


def test_a_slice_that_is_not_there_is_refused():
    with pytest.raises(InputError, match="no slice 6"):
        draw(volume(), SEGMENTS, NAMES, COLOURS, slice_index=6)


@pytest.mark.parametrize("bands", [1, 2, 3, 7])
def test_images_of_any_range_and_bands_fill_the_grey_scale(bands):
    image = np.random.default_rng(0).normal(-800, 50, (20, 30, bands)).astype(np.float32)
    shown = views.displayable(image, (20, 30), 2)
    assert (shown.shape, shown.min(), shown.max()) == ((20, 30, 3), 0, 255)
    assert np.corrcoef(shown[..., 0].ravel(), image[..., 0].ravel())[0, 1] > 0.99
