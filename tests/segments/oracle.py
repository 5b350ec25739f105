import numpy as np

from tests.reference.segments import describe


def assert_equals_reference(graph, probabilities, labels=None, ignore=255):
    segment_map, columns, edges, border = describe(probabilities, labels, ignore)
    np.testing.assert_array_equal(graph.segment_map, segment_map)
    np.testing.assert_array_equal(graph.edges, edges)
    np.testing.assert_array_equal(graph.border, border)
    if labels is None:
        assert graph.iou is None
    else:
        np.testing.assert_allclose(graph.iou, columns.pop("iou"), rtol=1e-12)
    assert list(graph.features) == list(columns)
    for name, expected in columns.items():
        found = graph.features[name].to_numpy()
        assert found.dtype.kind == expected.dtype.kind, name
        tolerance = 0 if expected.dtype.kind == "i" else 1e-4
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)
