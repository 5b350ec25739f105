"""What both papers share: a folder to work in, the networks under test, and their outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

import segtrust
from reproduce.architectures import Segmenter
from reproduce.data import files
from reproduce.jobs import Job
from reproduce.scales import Scale
from reproduce.training import DEVICE, train

BANK_FRAMES = 256  # Of `train`: QIPF keeps only a sample of them anyway.


@dataclass(frozen=True)
class Subject:
    """A network under test: one to train, or the user's own. Its first member makes the predictions."""

    name: str
    architecture: str | None = None
    frames: int | None = None
    """How many frames to train on, if not all."""
    length: int = 1
    """Its training takes this many times the scale's steps."""
    own: tuple[str, ...] = ()


@dataclass(frozen=True)
class Study:
    """Where each file of a run lies, and the jobs that train and run its networks."""

    work: Path
    scale: Scale
    classes: int

    def images(self, part: str) -> Path:
        return self.work / "data" / part / "images"

    def labels(self, part: str) -> Path:
        return self.work / "data" / part / "labels"

    def outputs(self, subject: Subject, part: str) -> Path:
        return self.work / "outputs" / subject.name / part

    def results(self, subject: Subject) -> Path:
        return self.work / "results" / subject.name

    def training_jobs(self, subject: Subject, members: int) -> list[Job]:
        if subject.architecture is None:
            return []
        part, steps = self.work / "data" / "train", self.scale.steps * subject.length
        recipe = partial(train, subject.architecture, self.classes, part, subject.frames, steps)
        return [Job(self._weights(subject, seed), partial(recipe, seed), runs_networks=True) for seed in range(members)]

    def first_member_jobs(self, subject: Subject, parts: tuple[str, ...]) -> list[Job]:
        """Train the first member, save its outputs, and score them."""
        training = self.training_jobs(subject, 1)
        needs = [job.target for job in training]
        predicting = [
            Job(self.outputs(subject, part), partial(self._predict, subject, part), needs, runs_networks=True)
            for part in parts
        ]
        scoring = Job(
            self.results(subject) / "miou.txt", partial(self._score, subject), [self.outputs(subject, "test")]
        )
        return [*training, *predicting, scoring]

    def network(self, subject: Subject, member: int = 0, batch_size: int = 1) -> segtrust.Network:
        if subject.architecture is None:
            return segtrust.Network(subject.own[member], batch_size=batch_size)
        module = Segmenter(subject.architecture, self.classes)
        module.load_state_dict(load_file(self._weights(subject, member)))
        return segtrust.Network(module.to(DEVICE, memory_format=torch.channels_last).eval(), batch_size=batch_size)

    def accuracies(self, subjects: Sequence[Subject]) -> str:
        scores = (f"{each.name} {(self.results(each) / 'miou.txt').read_text()}" for each in subjects)
        return f"The networks' mIoU on the test frames (%): {', '.join(scores)}"

    def _score(self, subject: Subject, target: Path) -> None:
        counts = np.zeros(256 * self.classes, int)
        for label in files(self.labels("test")):
            predicted = np.load(self.outputs(subject, "test") / label.name).astype(np.float32).argmax(0)
            counts += np.bincount((np.load(label).astype(int) * self.classes + predicted).ravel(), None, len(counts))
        confusion = counts.reshape(256, -1)[: self.classes]
        union = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
        target.write_text(f"{100 * np.mean(confusion.diagonal()[union > 0] / union[union > 0]):.1f}")

    def _weights(self, subject: Subject, member: int) -> Path:
        return self.work / "networks" / subject.name / f"{member}.safetensors"

    def _predict(self, subject: Subject, part: str, target: Path) -> None:
        network = self.network(subject)
        target.mkdir()
        for image in files(self.images(part), BANK_FRAMES if part == "train" else None):
            scores = torch.as_tensor(network(image))
            if len(scores) != self.classes:
                raise segtrust.InputError(f"{network.name} has {len(scores)} classes, and the data {self.classes}.")
            np.save(target / image.name, scores.half().contiguous().cpu().numpy())
