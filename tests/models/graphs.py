"""Made-up graphs in which a segment's IoU depends on its own first feature and on its neighbours' second."""

import numpy as np

from segtrust.metrics.segments import auroc, r2
from segtrust.models.factory import make_model
from segtrust.models.protocol import Graph

FEATURES = 5


def graph(seed, nodes=40, links=40):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((nodes, FEATURES)).astype(np.float32)
    pairs = np.sort(rng.integers(max(nodes, 1), size=(links, 2)), 1)
    edges = np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)
    touches = np.zeros((nodes, nodes))
    touches[edges[:, 0], edges[:, 1]] = touches[edges[:, 1], edges[:, 0]] = 1
    around = touches @ features[:, 1] / np.maximum(touches.sum(1), 1)
    iou = (0.15 + 0.25 * features[:, 0] + 0.3 * around).clip(0, 1)
    iou[5::11] = np.nan
    return Graph(100 + 10 * features, edges, np.ones(len(edges), int), iou)


def graphs(count, first=0, **options):
    return [graph(first + i, **options) for i in range(count)]


def fitted(spec, training=None, seed=0, device="cpu"):
    training = training or graphs(24)
    model = make_model(spec)
    model.fit(training, np.arange(len(training)), seed, device)
    return model


def scores(model):
    """AUROC and R² on fresh graphs."""
    fresh = graphs(10, first=1000)
    p_false, estimate = np.concatenate([model.predict(each) for each in fresh], 1)
    iou = np.concatenate([each.iou for each in fresh])
    known = ~np.isnan(iou)
    return auroc(iou[known] == 0, p_false[known]), r2(iou[known], estimate[known])
