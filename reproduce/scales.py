"""How much of everything is run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    height: int
    """Taller frames are shrunk to this."""
    steps: int
    """Of each network's training. Neither paper says how long its networks were trained."""
    members: int
    passes: int
    modes: int
    seeds: int
    epochs: int
    """Of each meta-model's training."""


SCALES = {
    "paper": Scale(height=512, steps=10_000, members=8, passes=100, modes=12, seeds=5, epochs=200),
    "small": Scale(height=120, steps=400, members=3, passes=20, modes=12, seeds=2, epochs=50),
}
