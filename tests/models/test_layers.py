"""Layers, gradients and the optimiser, against PyTorch Geometric in float64."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch as OracleBatch
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, SAGEConv

from segtrust.models.paper import training
from segtrust.models.paper.layers import Batch, Stack, initial_weights
from segtrust.models.paper.specs import TABLE_1, parse
from segtrust.models.paper.two_tasks import Standardiser
from tests.models.graphs import FEATURES, graph, graphs

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
STACKS = ["S9-S4-S@1", "L4-S40-L@1", "L60-S50-S@1", "M7-M3-M@1", "G6x3-L5-Gx2@1", "G8-G@1:no-edges", "S8-M@1:no-edges"]


class Oracle(torch.nn.Module):
    """The same network out of PyTorch Geometric's layers. `flat` lists its weights in our order."""

    def __init__(self, architecture, weights):
        super().__init__()
        self.layers, self.ordered, self.edges, inputs = torch.nn.ModuleList(), [], architecture.edges, FEATURES
        for layer in architecture.layers:
            if layer.kind == "L":
                module = torch.nn.Linear(inputs, layer.width)
                self.ordered += [(module.weight, ...), (module.bias, ...)]
            elif layer.kind == "G":
                module = GATConv(inputs, layer.width, layer.heads, concat=False)
                self.ordered += [(module.lin.weight, ...), (module.bias, ...)]
                self.ordered += [(a, (0, h)) for h in range(layer.heads) for a in (module.att_dst, module.att_src)]
            else:
                module = SAGEConv(inputs, layer.width, "mean" if layer.kind == "S" else "max")
                self.ordered += [(module.lin_r.weight, ...), (module.lin_l.weight, ...), (module.lin_l.bias, ...)]
            self.layers.append(module)
            inputs = layer.width
        parts = [tensor.data[index] for tensor, index in self.ordered]
        for part, values in zip(parts, torch.tensor(weights).split([part.numel() for part in parts]), strict=True):
            part.copy_(values.view(part.shape))
        self.double()

    def flat(self, attribute):
        return torch.cat([getattr(tensor, attribute)[index].flatten() for tensor, index in self.ordered])

    def forward(self, frames):
        links = [torch.tensor(np.concatenate([each.edges, each.edges[:, ::-1]]).T) for each in frames]
        batch = OracleBatch.from_data_list(
            [Data(torch.tensor(each.features).double(), pairs) for each, pairs in zip(frames, links, strict=True)]
        )
        x, index = batch.x, batch.edge_index if self.edges else batch.edge_index[:, :0]
        for layer in self.layers:
            x = x if layer is self.layers[0] else x.relu()
            x = layer(x) if isinstance(layer, torch.nn.Linear) else layer(x, index)
        return x.view(-1).sigmoid()


def standardised(frames):
    return list(map(Standardiser.fit(frames), frames))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("spec", [*TABLE_1, *STACKS])
def test_values_and_gradients(spec, device):
    architecture = parse(spec)["iou"]
    frames = standardised([graph(0, 12, 14), graph(1, 3, 0), graph(2, 1, 0), graph(3, 9, 30)])
    weights = initial_weights(architecture, FEATURES, np.random.default_rng(0))
    weights += np.random.default_rng(1).normal(0, 0.02, len(weights))  # Attention layers start with no bias.
    oracle, stack = Oracle(architecture, weights), Stack(architecture, FEATURES, torch.tensor(weights, device=device))
    leaves = [tensor.requires_grad_() for layer in stack.tensors for tensor in layer]
    ours, theirs = stack(Batch(frames, architecture.edges, device)), oracle(frames)
    torch.testing.assert_close(ours.cpu(), theirs.float())
    theirs.square().sum().backward()
    gradient = torch.cat([part.flatten() for part in torch.autograd.grad(ours.square().sum(), leaves)])
    torch.testing.assert_close(gradient.cpu(), oracle.flat("grad").float(), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shards", [1, 4])
def test_training_follows_adam_on_the_mean_squared_error(shards, device, monkeypatch):
    monkeypatch.setattr(training, "_shards_per_batch", lambda *_: shards)
    architecture, frames = parse("L50-S40-S@0.01")["iou"], standardised(graphs(10))
    run = training.Run(architecture, "iou", frames, frames, np.random.default_rng(0), device)
    oracle = Oracle(architecture, initial_weights(architecture, FEATURES, np.random.default_rng(0)))
    optimiser, iou = torch.optim.Adam(oracle.parameters(), 0.01), torch.tensor(np.concatenate([f.iou for f in frames]))
    for _ in range(8):
        run.epoch()
        optimiser.zero_grad()
        (oracle(frames) - iou)[~iou.isnan()].square().mean().backward()
        optimiser.step()
    torch.testing.assert_close(run._weights.cpu(), oracle.flat("data").float(), atol=1e-3, rtol=0)


def test_attention_survives_huge_scores():
    architecture = parse("G4-G@1")["iou"]
    weights = 300 * initial_weights(architecture, FEATURES, np.random.default_rng(0))
    assert Stack(architecture, FEATURES, torch.tensor(weights))(Batch([graph(0)], True, "cpu")).isfinite().all()
