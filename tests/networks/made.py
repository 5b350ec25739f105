"""Small networks and pictures, and the plain way to run one on the other."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn


def picture(seed=0, shape=(24, 32), bands=3):
    return np.random.default_rng(seed).integers(0, 256, (*shape, bands), np.uint8)


def seeded(build, seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return build()


def small(seed=0):
    """Left in training mode, as a forgetful user would."""
    layers = lambda: (nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 4, 1))  # noqa: E731
    return seeded(lambda: nn.Sequential(*layers()), seed)


def as_batch(image):
    return torch.from_numpy(image).movedim(-1, 0)[None] / 255


@torch.no_grad()
def expected(module, image):
    return module.eval()(as_batch(image))[0].numpy()


def write_onnx(path, shape=("batch", 3, "height", "width"), bands_last=False, seed=0):
    """A network that mixes each pixel's bands into four classes. Returns its (classes, bands) weights."""
    bands, axes = shape[-1 if bands_last else 1], len(shape) - 2
    weights = np.random.default_rng(seed).standard_normal((4, bands), np.float32)
    stored = weights.T if bands_last else weights.reshape(4, bands, *[1] * axes)
    graph = helper.make_graph(
        [helper.make_node("MatMul" if bands_last else "Conv", ["image", "weights"], ["scores"])],
        "mix",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(stored, "weights")],
    )
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)
    return weights


def mixed(weights, image):
    return np.einsum("cb,...b->c...", weights, image)
