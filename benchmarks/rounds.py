"""Whether a round of marks keeps its promise: python -m benchmarks.rounds WORKLOADS [NAME ...].

`check` ranks each workload's held frames without a backbone. Marks are simulated from the labels, so they never err.
A segment that no label covers has no truth, and is left out.
"""

import argparse
from collections.abc import Iterator

import numpy as np

from benchmarks import workloads
from segtrust.decisions.rounds import ROUND_SIZE, calibrated, draw_ranks, false_rate
from segtrust.metrics.calibration import calibration_error
from segtrust.unlabelled.checker import Checker

ROUNDS, CALIBRATED_ROUNDS, STOPPED_AT = 2000, 100, 30


def rated_segments(root: str, name: str) -> Iterator[np.ndarray]:
    """For each frame, the suspicion of its segments and whether they are false."""
    dataset = workloads.inputs(root, name, workloads.parts(root, name)[0])._open()
    for frame in (source.load() for source in dataset):
        found = Checker(dataset.spec).check_frame(frame)
        columns, ids = found.segment_columns, found.segment_map
        labelled, hits = (
            np.bincount(ids[where & (ids >= 0)], minlength=len(columns["id"]))
            for where in (frame.labels >= 0, frame.labels == columns["class"][ids])
        )
        yield np.array([columns["suspicion"], hits == 0], float)[:, (labelled > 0) & ~columns["background"]]


def row(root: str, name: str) -> str:
    rated = np.hstack(list(rated_segments(root, name)))
    scores, false = rated[:, np.argsort(rated[0], kind="stable")]
    rng, truth = np.random.default_rng(0), false.mean()
    rounds = [draw_ranks(len(false), ROUND_SIZE, rng) for _ in range(ROUNDS)]
    whole, stopped = (
        np.array(
            [false_rate(np.where(np.arange(len(each)) < end, false[each], np.nan), len(false))[:3] for each in rounds]
        ).T
        for end in (ROUND_SIZE, STOPPED_AT)
    )
    errors = [
        calibration_error(false > 0, calibrated(scores, scores[each], false[each]))
        for each in rounds[:CALIBRATED_ROUNDS]
    ]
    shares = [truth, np.abs(whole[0] - truth).mean(), (whole[2] - whole[1]).mean() / 2]
    shares += [((low <= truth) & (truth <= high)).mean() for _, low, high in (whole, stopped)]
    shares += [calibration_error(false > 0, scores), np.mean(errors)]
    return f"| `{name}` | {len(false):,} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("names", nargs="*", default=list(workloads.WORKLOADS))
    arguments = parser.parse_args()
    print(
        f"| workload | segments | false | mean error | half width | covered | covered after {STOPPED_AT} marks ", end=""
    )
    print("| calibration error of `suspicion` | of `p_false_marked` |\n| --- |" + " ---: |" * 8)
    for each in arguments.names:
        print(row(arguments.root, each), flush=True)
