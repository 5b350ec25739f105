import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import segtrust
from segtrust import InputError, segment_graph
from segtrust._kernels.strided import read_line, strided
from segtrust.segments import sums
from tests.reference.segments import describe
from tests.scenes import scene, softmax
from tests.segments.oracle import assert_equals_reference

# scikit-image, and so the reference, numbers a volume that is one voxel wide out of raster order.
shapes = st.lists(st.integers(1, 19), min_size=2, max_size=3).map(tuple).filter(lambda shape: shape[2:] != (1,))
seeds = st.integers(0, 2**32 - 1)


def random_frame(seed, classes, shape, levels=None):
    """Probabilities with patches of every size, and labels that partly agree. Few `levels` make many ties."""
    rng = np.random.default_rng(seed)
    logits = 6 * ndimage.uniform_filter(rng.normal(size=(classes, *shape)), (1, *[rng.integers(1, 5)] * len(shape)))
    if levels:
        logits = np.round(logits.clip(-levels, levels))
    labels = np.where(rng.random(shape) < 0.7, logits.argmax(0), rng.integers(0, classes, shape))
    labels[rng.random(shape) < rng.choice([0, 0.3, 1])] = -1
    return softmax(logits), labels


@given(seeds, st.integers(2, 9), shapes, st.sampled_from([None, 1]), st.sampled_from([np.float32, np.float64]))
def test_equals_the_reference(seed, classes, shape, levels, dtype):
    probabilities, labels = random_frame(seed, classes, shape, levels)
    probabilities = probabilities.astype(dtype)
    assert_equals_reference(segment_graph(probabilities, labels, ignore=-1), probabilities, labels, -1)


@given(seeds, shapes, st.sampled_from([np.float16, np.float32, np.float64]))
def test_logits_equal_their_softmax(seed, shape, dtype):
    logits = (np.random.default_rng(seed).normal(size=(5, *shape)) * 8 - 20).astype(dtype)
    assert_equals_reference(segment_graph(logits), softmax(logits.astype(np.float64)))


def test_every_float16_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, 1, -1)
    line = np.empty((1, 2**16), np.float32)
    numba.njit(lambda array, into: read_line(array, 0, into, 0))(strided(halves), line)
    np.testing.assert_array_equal(line, halves[0].astype(np.float32))


@pytest.mark.parametrize("shape", [(23, 31), (6, 9, 11)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "rearrange",
    [
        np.asfortranarray,
        lambda a: np.moveaxis(np.ascontiguousarray(np.moveaxis(a, 0, -1)), -1, 0),
        lambda a: a[..., ::-1].copy()[..., ::-1],
        lambda a: a.repeat(2, -1)[..., ::2],
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
        lambda a: torch.tensor(a, requires_grad=True),
    ],
)
def test_memory_order_and_container_do_not_matter(shape, dtype, rearrange):
    logits = scene(1, shape=shape)[0].astype(dtype)
    plain, other = segment_graph(logits), segment_graph(rearrange(logits))
    np.testing.assert_array_equal(other.segment_map, plain.segment_map)
    np.testing.assert_array_equal(other.matrix, plain.matrix)


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 1), (1, 40), (40, 1), (33, 47), (5, 6, 7)])
@pytest.mark.parametrize("pattern", ["one class", "checkerboard", "all tied", "one-hot"])
def test_degenerate_frames(shape, pattern):
    parity = np.indices(shape).sum(0) % 2
    second = {"one class": 0 * parity + 0.7, "checkerboard": 0.2 + 0.6 * parity, "all tied": 0 * parity + 0.5}
    second = second.get(pattern, parity).astype(np.float32)
    probabilities = np.stack([1 - second, second])
    assert_equals_reference(segment_graph(probabilities, parity), probabilities, parity)


def test_a_large_flat_segment_has_no_variance():
    probabilities = np.broadcast_to(np.float32([0.3, 0.6, 0.1])[:, None, None], (3, 700, 900))
    assert segment_graph(probabilities).features["E_var_rel"][0] < 1e-5


def test_float64_decides_what_float32_would_tie():
    probabilities = np.array([0.5 - 1e-12, 0.5 + 1e-12]).reshape(2, 1, 1)
    assert segment_graph(probabilities).classes.tolist() == [1]


@pytest.mark.parametrize("classes, shape", [(1000, (20, 30)), (5, (600, 900)), (3, (30, 70, 90))])
def test_many_classes_and_threaded_frames(classes, shape):
    probabilities, labels = random_frame(3, classes, shape)
    segtrust.set_threads(3)
    try:
        graph = segment_graph(probabilities := probabilities.astype(np.float32), labels, ignore=-1)
    finally:
        segtrust.set_threads(None)
    assert_equals_reference(graph, probabilities, labels, -1)


@given(seeds, shapes)
def test_labels_never_change_a_feature(seed, shape):
    probabilities, labels = random_frame(seed, 4, shape)
    labelled = segment_graph(probabilities, labels, ignore=-1)
    np.testing.assert_array_equal(labelled.matrix, segment_graph(probabilities).matrix)


def test_a_wholly_unlabelled_frame_has_no_targets():
    logits, labels, _ = scene(0)
    assert np.isnan(segment_graph(logits, np.full_like(labels, 255)).iou).all()


@given(seeds, shapes)
def test_a_border_without_data_equals_the_cropped_frame(seed, shape):
    probabilities, labels = random_frame(seed, 3, shape)
    margin = [(2, 1)] * len(shape)
    graph = segment_graph(
        np.pad(probabilities, [(0, 0), *margin], constant_values=np.nan),
        np.pad(labels, margin),
        ignore=-1,
        valid=np.pad(np.ones(shape, bool), margin),
    )
    segment_map, columns, edges, border = describe(probabilities, labels, -1)
    np.testing.assert_array_equal(graph.segment_map, np.pad(segment_map, margin, constant_values=-1))
    np.testing.assert_array_equal(graph.border, border)
    np.testing.assert_allclose(graph.iou, columns.pop("iou"))
    for name, expected in columns.items():
        np.testing.assert_allclose(graph.features[name], expected + 2 * (name in "zyx"), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(30, 41), (7, 12, 13)])
def test_a_heatmap_gets_the_statistics_of_entropy(shape):
    probabilities = softmax(scene(2, shape=shape)[0])
    features = segment_graph(probabilities, heatmaps={"mine": 1 - probabilities.max(0)}).features
    mine = [name for name in features if name.startswith("mine")]
    assert len(mine) == 10
    np.testing.assert_allclose(features[mine], features[[name.replace("mine", "V") for name in mine]], atol=1e-6)
    with pytest.raises(InputError, match="names are taken"):
        segment_graph(probabilities, heatmaps={"E": probabilities[0]})


def test_boxes_equal_scipy():
    graph = segment_graph(scene(4, shape=(9, 20, 21))[0])
    expected = [[s.start for s in box] + [s.stop for s in box] for box in ndimage.find_objects(graph.segment_map + 1)]
    np.testing.assert_array_equal(graph.boxes, expected)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("convert", [lambda a: a, softmax, lambda a: a.astype(np.float16)])
@pytest.mark.parametrize("where", [(0, 0, 1), (3, 47, 62), (2, 19, 33)])
def test_one_bad_score_anywhere_is_refused(bad, convert, where):
    scores = convert(scene(0)[0])
    scores[where] = bad
    with pytest.raises(InputError, match="NaN or infinite"):
        segment_graph(scores)


def test_one_pixel_that_is_no_probability_is_refused():
    probabilities = softmax(scene(0)[0])
    probabilities[:, 19, 33] = 3
    with pytest.raises(InputError, match="sum to one"):
        segment_graph(probabilities)


def test_too_many_segments_are_refused(monkeypatch):
    monkeypatch.setattr(sums, "MOST_CELLS", 54 * 100)
    with pytest.raises(InputError, match="more than 100 segments"):
        segment_graph(np.random.default_rng(0).normal(size=(4, 60, 60)))


def test_to_pyg_holds_both_directions():
    graph = segment_graph(*scene(0)[:2])
    data = graph.to_pyg()
    assert data.validate() and data.is_undirected() and data.num_edges == 2 * len(graph.edges)
    np.testing.assert_array_equal(data.x, graph.matrix)
    np.testing.assert_allclose(data.y, graph.iou, rtol=1e-6)


def _count_segments(seed):
    return len(segment_graph(scene(seed, shape=(300, 400))[0]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_workers_get_the_same_graphs():
    expected = [_count_segments(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(_count_segments, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map_async(_count_segments, range(4)).get(60) == expected
