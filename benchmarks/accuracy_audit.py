"""How well the audit and cleanlab find mistakes that were made on purpose in half of the frames' labels.

python -m benchmarks.accuracy_audit WORKLOADS/strong/held     beside cleanlab
python -m benchmarks.accuracy_audit WORKLOADS NAME/PART ...   with and without the backbone
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.metrics import average_precision_score

import segtrust
from benchmarks import workloads
from benchmarks.audit import camvid, cleanlab, for_cleanlab
from benchmarks.label_mistakes import KINDS, UNPLANTED_KINDS, candidates, corrupt, region_precision

MISALIGNED = "Seq05VD_f02610"
"""CamVid's own labels for this frame are shifted: finding them is no false alarm, so the frame does not count."""


def by_segtrust(probabilities, labels, changed, **options):
    result = segtrust.audit(probabilities, labels, ignore=-1, **options)
    scores = result.regions["score"].to_numpy()
    found = [row for i, mask in enumerate(changed) for row in candidates(i, result.region_map(str(i)), scores, mask)]
    yield "segtrust", result.frames.set_index("frame")["score"][list(map(str, range(len(labels))))].to_numpy(), found


def by_cleanlab(probabilities, labels, changed):
    """cleanlab marks pixels, not regions. Its marks are joined into components, and ranked in three ways."""
    filled = for_cleanlab(probabilities, labels)
    frame_quality, quality = cleanlab("rank").get_label_quality_scores(filled, probabilities, verbose=False)
    marked = cleanlab("filter").find_label_issues(filled, probabilities, verbose=False)
    found = {"mean": [], "sum": [], "sum of logs": []}
    for i, mask in enumerate(changed):
        components = ndimage.label(marked[i], np.ones((3, 3)))[0]
        size, doubt, surprise = (
            np.bincount(components.ravel(), weights)[1:]
            for weights in (None, 1 - quality[i].ravel(), -np.log(quality[i].ravel() + 1e-7))
        )
        for rows, scores in zip(found.values(), (doubt / size, doubt, surprise), strict=True):
            rows += candidates(i, components - 1, scores, mask)
    frames = -frame_quality, marked.sum((1, 2)), -np.log(quality + 1e-7).sum((1, 2))
    for (name, rows), by_frame in zip(found.items(), frames, strict=True):
        yield f"cleanlab, {name}", by_frame, rows


def measure(probabilities, labels, kinds, seed):
    rng, wrong = np.random.default_rng(seed), labels.copy()
    for i in rng.permutation(len(labels))[: len(labels) // 2]:
        wrong[i] = corrupt(labels[i], probabilities.shape[1], rng.choice(kinds), rng)
    changed = wrong != labels
    corrupted = changed.any((1, 2))
    for method in (by_segtrust, by_cleanlab):
        for name, by_frame, found in method(probabilities, wrong, changed):
            yield name, (average_precision_score(corrupted, by_frame), region_precision(found, corrupted.sum()))


def main(part: Path) -> None:
    names, probabilities, labels = camvid(part)
    if MISALIGNED in names:
        probabilities, labels = (np.delete(each, names.index(MISALIGNED), 0) for each in (probabilities, labels))
    for kinds, seeds in ((KINDS, 3), (UNPLANTED_KINDS, 1)):
        runs = [dict(measure(probabilities, labels, kinds, seed)) for seed in range(seeds)]
        print(f"{' and '.join(kinds)}: average precision for frames and for regions, mean of {seeds} seeds")
        for name in runs[0]:
            print(f"  {name:24}", np.mean([run[name] for run in runs], 0).round(3), flush=True)


def with_backbone(root: Path, name: str, part: str) -> None:
    """One seed of swaps and drops, in every second frame that has an object for them."""
    dataset, rng = workloads.inputs(root, name, part)._open(), np.random.default_rng(0)
    frames = [source.load() for source in dataset if source.name != MISALIGNED]
    wrong, background = [frame.labels for frame in frames], dataset.spec.background
    for i in rng.permutation(len(frames))[: len(frames) // 2]:
        with suppress(ValueError):  # No object is large enough.
            wrong[i] = corrupt(wrong[i], frames[i].n_classes, rng.choice(KINDS), rng, background)
    changed = [labels != frame.labels for labels, frame in zip(wrong, frames, strict=True)]
    corrupted, scores, images = [each.any() for each in changed], [f.scores for f in frames], [f.image for f in frames]
    cells = []
    for backbone in (None, "dinov2"):
        ((_, by_frame, found),) = by_segtrust(
            scores, wrong, changed, images=images, background=background, backbone=backbone
        )
        cells += average_precision_score(corrupted, by_frame), region_precision(found, sum(corrupted))
    print(f"| `{name}/{part}` | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(Path(sys.argv[1]))
    for each in sys.argv[2:]:
        with_backbone(Path(sys.argv[1]), *each.split("/"))
