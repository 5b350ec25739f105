"""Streaming labelled frames into the little that fitting keeps of each."""

import math
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.folds import FOLDS
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust._runtime.tensors import on_host
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.data.source import Source
from segtrust.data.stack import Stack
from segtrust.decisions.descriptor import describe
from segtrust.decisions.fingerprints import fingerprint, independent_units
from segtrust.decisions.traits import traits_of
from segtrust.models.features import FeatureExtractor
from segtrust.models.heads.evidence import Regions, true_counts
from segtrust.models.heads.missed import MissedExample
from segtrust.models.protocol import View
from segtrust.opinions.repair import Disputes, sample_disputes
from segtrust.pixels.error_map.sampling import PixelSample, pixels_per_frame, sample_pixels
from segtrust.pixels.qipf.method import QIPF
from segtrust.pixels.softmax import softmax_maps
from segtrust.segments.graph import SegmentGraph
from segtrust.segments.proposals import coarse_view, misses, propose

_MOST_VARIANTS, _VARIANT_SEGMENTS, _VARIANT_SCORES = 31, 150_000, 3.5e9
"""A frame's share of these limits on memory and time sets how many perturbed copies of it are made.

On street scenes that is six, which validated as well as eight; four were worse.
"""
_STRENGTHS = (1.0, 0.4, 1.3, 0.7)
"""The deviations of the copies' offsets, in logits."""
_TILES = 4
"""Along each of the last two axes, where independent frames are too few to validate on whole ones."""


class Example(NamedTuple):
    view: View
    parts: list[View]
    """What validation keeps whole: the frame, or its spatial blocks."""
    part_of: np.ndarray
    """Each segment's part."""
    tiles: np.ndarray
    """Each part's place in the frame."""
    class_counts: np.ndarray
    entropy: np.ndarray
    doubt: np.ndarray
    """Each segment's `least_doubt`."""
    descriptor: np.ndarray
    traits: np.ndarray
    fingerprint: np.ndarray
    pixels: PixelSample | None
    missed: MissedExample | None = None
    disputes: Disputes | None = None


class Collection(NamedTuple):
    examples: list[Example]
    groups: np.ndarray
    """For each of their parts, what validation keeps in one fold, from 0."""
    units: np.ndarray
    """For each frame, its independent unit, from 0."""


def least_doubt(frame: Frame, segment_map: np.ndarray, count: int) -> np.ndarray:
    """The baseline for segments: the logarithm of 1 minus the highest probability among each one's pixels."""
    least = np.ones(count + 1, np.float32)
    np.fmin.at(least, segment_map.ravel(), on_host(softmax_maps(frame).doubt).ravel())
    return np.log(least[:-1].clip(np.finfo(np.float32).eps))


@dataclass(frozen=True)
class _Collector:
    extractor: FeatureExtractor
    frames: int
    seed: int
    tiles: int
    perturb: bool
    pixels: bool
    qipf: QIPF | None
    regions: Regions
    background: int | None

    def __call__(self, numbered: tuple[int, Source]) -> Example:
        frame, seed = numbered[1].load(), (self.seed, numbered[0])
        if frame.labels is None:
            raise InputError(f"{frame.origin} has no labels. Fitting needs them for every frame.")
        frame = self.qipf._with_heatmaps(frame) if self.qipf else frame
        prepared, opinions = self.extractor.prepare_opinions(frame), self.extractor.opinions
        stack = Stack([frame])
        graph, view, _ = self.extractor.extract(stack, None, prepared)
        assert graph.truth is not None
        tile_of, variants = self._tile_of(graph), []
        random = np.random.default_rng(seed)
        for strength in islice(cycle(_STRENGTHS), self._variant_count(frame, graph, numbered[0])):
            other_graph, other, _ = self.extractor.extract(
                stack, strength * random.standard_normal(frame.n_classes, np.float32), prepared
            )
            variants.append((other, self._tile_of(other_graph)))
        tiles, part_of = np.unique(tile_of, return_inverse=True)
        if self.tiles == 1:
            parts = [replace(view, variants=[other for other, _ in variants])]
        else:
            parts = [
                view.subset(tile_of == tile, [other.subset(its == tile) for other, its in variants]) for tile in tiles
            ]
        descriptor = describe(frame, graph)
        return Example(
            view,
            parts,
            part_of,
            tiles if self.tiles > 1 else np.zeros(1, int),
            true_counts(graph, frame.n_classes, self.regions),
            graph.entropy.copy(),
            least_doubt(frame, graph.segment_map, len(graph)),
            descriptor,
            np.append(traits_of(descriptor, graph), view.opinion_traits[0]),
            fingerprint(frame),
            sample_pixels(frame, graph, pixels_per_frame(self.frames), seed, opinions) if self.pixels else None,
            self._missed(frame, graph) if self.pixels else None,
            sample_disputes(frame, opinions, graph.predicted, self.frames, seed) if self.pixels and opinions else None,
        )

    def _missed(self, frame: Frame, graph: SegmentGraph) -> MissedExample:
        proposals = propose(coarse_view(frame, graph.predicted, self.extractor.opinions), self.background)
        objects, found = misses(frame, graph, proposals, self.background)
        return MissedExample(proposals.features, proposals.classes, found, objects)

    def _variant_count(self, frame: Frame, graph: SegmentGraph, number: int) -> int:
        scores = math.prod(frame.shape) * (frame.n_classes + 4)
        room = min(_VARIANT_SEGMENTS / max(len(graph), 1), _VARIANT_SCORES / scores) / self.frames
        # Where there is no room for a copy of each frame, every n-th gets one.
        count = round(room) if room >= 1 else int((number + 1) * room) - int(number * room)
        return min(count, _MOST_VARIANTS) if self.perturb else 0

    def _tile_of(self, graph: SegmentGraph) -> np.ndarray:
        row, column = (graph.centres[:, -2:] * self.tiles // graph.segment_map.shape[-2:]).astype(int).T
        return row * self.tiles + column


def read_examples(
    dataset: Dataset,
    extractor: FeatureExtractor,
    seed: int = 0,
    *,
    tiles: int = 1,
    perturb: bool = False,
    pixels: bool = False,
    qipf: QIPF | None = None,
    scheduler: str | None = None,
) -> list[Example]:
    """An example for each frame, in `tiles` by `tiles` parts."""
    collector = _Collector(
        extractor, len(dataset), seed, tiles, perturb, pixels, qipf, dataset.spec.regions, dataset.spec.background
    )
    return list(track(bounded_map(collector, enumerate(dataset), scheduler), "Reading frames", len(dataset)))


def collect(dataset: Dataset, extractor: FeatureExtractor, seed: int = 0, **options: Any) -> Collection:
    """`read_examples` with these options, and what must stay together. Too few units are cut into tiles."""
    may_tile = dataset.groups is None
    tiles = _TILES if may_tile and len(dataset) < FOLDS else 1
    examples = read_examples(dataset, extractor, seed, tiles=tiles, **options)
    units = independent_units(np.stack([example.fingerprint for example in examples]), dataset.groups)
    if may_tile and tiles == 1 and units.max() + 1 < FOLDS:
        del examples
        examples = read_examples(dataset, extractor, seed, tiles=_TILES, **options)
    places = np.concatenate([unit * _TILES**2 + each.tiles for unit, each in zip(units, examples, strict=True)])
    return Collection(examples, np.unique(places, return_inverse=True)[1], units)


def without_background(view: View, background: int | None) -> View:
    """The view with no target for the background's segments, which keeps them out of metrics."""
    assert view.iou is not None
    return replace(view, iou=np.where(view.classes == background, np.nan, view.iou))


def paper_graphs(dataset: Dataset, scheduler: str | None = None) -> tuple[list[View], np.ndarray]:
    """Graphs with the paper's features, and their groups."""
    examples, numbers, _ = collect(dataset, FeatureExtractor(0, 0), scheduler=scheduler)
    background = dataset.spec.background
    return [without_background(part, background) for example in examples for part in example.parts], numbers
