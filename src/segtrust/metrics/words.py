"""Scores as text."""

import math
from collections.abc import Mapping
from typing import Any


def percent(share: float | None, decimals: int = 1) -> str:
    """A share times 100, without the sign."""
    return "n/a" if share is None or math.isnan(share) else f"{100 * share:.{decimals}f}"


def with_interval(summary: Mapping[str, Any], name: str) -> str:
    """A score in percent, and its interval if the summary's "intervals" has one."""
    interval = summary["intervals"].get(name)
    return percent(summary[name]) + (f" [{percent(interval[0]):>4}, {percent(interval[1]):>4}]" if interval else "")
