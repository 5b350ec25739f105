"""Training the paper's LS and LSS, beside PyTorch Geometric on edge lists. Both compute in float32.

Both sides train the classifier and the regressor on the same frames, ten a step, and validate after each epoch.
The published code also scores the training set twice an epoch; the baseline is spared that.
"""

import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import SAGEConv

from benchmarks.timing import Row
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import open_dataset
from segtrust.estimator.examples import paper_graphs
from segtrust.models.factory import make_model
from segtrust.models.paper.specs import Architecture, parse
from segtrust.models.paper.two_tasks import Standardiser, Task, target
from segtrust.models.protocol import Graph
from tests.scenes import scenes


def train_published(architecture: Architecture, task: Task, graphs: list[Graph]) -> None:
    data = [
        Data(
            torch.from_numpy(graph.features),
            torch.from_numpy(np.concatenate([graph.edges, graph.edges[:, ::-1]]).T).long(),
            y=torch.from_numpy(target(graph.iou, task)),
        )
        for graph in graphs
    ]
    widths = pairwise([data[0].num_features, *(layer.width for layer in architecture.layers)])
    kinds = {"L": torch.nn.Linear, "S": SAGEConv}
    layers = [kinds[layer.kind](*pair) for layer, pair in zip(architecture.layers, widths, strict=True)]
    optimiser = torch.optim.Adam(torch.nn.ModuleList(layers).parameters(), architecture.rate)

    def loss(batch: Data) -> torch.Tensor:
        x = batch.x
        for layer in layers:
            x = x if layer is layers[0] else x.relu()
            x = layer(x, batch.edge_index) if isinstance(layer, SAGEConv) else layer(x)
        known = ~batch.y.isnan()
        return torch.nn.functional.mse_loss(x.view(-1).sigmoid()[known], batch.y[known])

    cut = len(data) * 7 // 8
    training, validation = DataLoader(data[:cut], 10, shuffle=True), DataLoader(data[cut:], 10)
    for _ in range(architecture.epochs):
        for batch in training:
            optimiser.zero_grad()
            loss(batch).backward()
            optimiser.step()
        with torch.no_grad():
            sum(loss(batch).item() for batch in validation)


def seconds(spec: str, graphs: list[Graph]) -> tuple[float, float]:
    """Ours and the baseline's."""
    start = time.perf_counter()
    make_model(spec).fit(graphs, np.arange(len(graphs)), seed=0)
    middle = time.perf_counter()
    standardised = list(map(Standardiser.fit(graphs), graphs))
    for task, architecture in parse(spec).items():
        train_published(architecture, task, standardised)
    return middle - start, time.perf_counter() - middle


def rows(workloads: Path | None) -> Iterator[Row]:
    if workloads:
        part = workloads / "strong" / "fit"
        dataset = open_dataset(part / "outputs", part / "labels", conventions=Conventions(ignore=11))
    else:
        dataset = open_dataset(*scenes(176, classes=11)[:2])
    graphs = paper_graphs(dataset)[0][:176]
    for name, epochs in (("LS", 30), ("LSS", 20)):
        seconds(f"{name}:epochs=3", graphs[:40])
        ours, theirs = seconds(f"{name}:epochs={epochs}", graphs)
        yield Row(f"training {name}, 176 frames, {epochs} epochs", ours, "PyTorch Geometric, float32", theirs)
