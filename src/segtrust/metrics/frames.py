"""How well estimates of whole frames follow the truth, beside the baselines."""

import numpy as np

from segtrust.metrics.segments import absolute_error, line_through, mean, spearman


def risk_coverage(quality: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Entry k - 1 is the mean of 1 - `quality` over the k frames with the highest `score`. Ties share their risks."""
    level = np.unique(-score, return_inverse=True)[1]
    counts = np.bincount(level)
    risks = np.repeat(np.bincount(level, 1 - quality) / counts, counts)
    return risks.cumsum() / np.arange(1, len(risks) + 1)


def frame_metrics(
    truth: np.ndarray, estimate: np.ndarray, soft: np.ndarray, entropy: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    """Of the estimate, then of soft IoU or Dice and of mean entropy. `aurc` is the area under `risk_coverage`."""
    taken = np.repeat(np.arange(len(truth)), weights.astype(int))
    # Entropy is no estimate of quality, so it gets the least-squares line through these very frames.
    methods = {
        "": (estimate, estimate),
        "soft_": (soft, soft),
        "entropy_": (-entropy, line_through(entropy, truth, weights)),
    }
    found = {}
    for prefix, (score, value) in methods.items():
        found[f"{prefix}spearman"] = spearman(truth, score, weights)
        found[f"{prefix}absolute_error"] = absolute_error(truth, value, weights)
        found[f"{prefix}aurc"] = mean(risk_coverage(truth[taken], score[taken]))
    return found | {"oracle_aurc": mean(risk_coverage(truth[taken], truth[taken]))}
