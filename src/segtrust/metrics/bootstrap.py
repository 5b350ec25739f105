"""Intervals for any metric, by resampling whole independent units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Measure = Callable[[np.ndarray], dict[str, float]]
"""From how often each row is taken, to metrics by name."""
_TAIL = 0.025
"""On each side of a 95% interval."""


@dataclass(frozen=True)
class Bootstrap:
    """Resamples whole units, because the segments of a frame, and related frames, err together."""

    units: int
    resamples: int
    seed: int

    def __call__(self, measure: Measure, unit_of_row: np.ndarray) -> dict[str, Any]:
        """The metrics, and under "intervals" a 95% interval for each. None stands for what is undefined."""
        values = measure(np.ones(len(unit_of_row)))
        present, row = np.unique(unit_of_row, return_inverse=True)
        intervals: dict[str, list[float] | None] = dict.fromkeys(values)
        if self.resamples and len(present) > 1:
            # The last share stands for all the units that have none of these rows.
            shares = np.append(np.ones(len(present)), self.units - len(present)) / self.units
            random, tail = np.random.default_rng(self.seed), _expanded_tail(len(present))
            samples = [
                measure(random.multinomial(self.units, shares).astype(float)[row]) for _ in range(self.resamples)
            ]
            for name in values:
                if defined := [sample[name] for sample in samples if not np.isnan(sample[name])]:
                    intervals[name] = np.quantile(defined, [tail, 1 - tail]).tolist()
        return {name: None if np.isnan(value) else value for name, value in values.items()} | {"intervals": intervals}


def _expanded_tail(units: int) -> float:
    """Plain percentiles of few units are too narrow. These match Student's interval for a mean."""
    from scipy.special import ndtr, stdtrit

    return float(ndtr(stdtrit(units - 1, _TAIL) * (units / (units - 1)) ** 0.5))
