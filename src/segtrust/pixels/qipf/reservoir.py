"""A bounded, uniform sample of each field's pixels, drawn from a stream of frames."""

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.arrays import beside
from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.pixels.qipf.fields import BLOCK, EMPTY, NARROWEST, Fields, silverman
from segtrust.pixels.softmax import logits_at


class Reservoir:
    """Keeps `samples` pixels a field, or as many as fit in `megabytes`, and the frame that each came from."""

    def __init__(self, n_fields: int, n_classes: int, samples: int, megabytes: float, seed: int) -> None:
        slot_megabytes = n_fields * (n_classes + 1) * 4 / 1e6  # Four bytes for each logit, and for the frame's number.
        self._size = min(samples, int(megabytes / slot_megabytes) // BLOCK * BLOCK)
        if not self._size:
            raise InputError(
                f"{n_fields:,} fields of {n_classes} classes need {BLOCK * slot_megabytes:,.3g} MB or more, and the "
                f"cap is {megabytes:,.3g}. Raise megabytes=, or use larger patches or scope='class'."
            )
        slots = -(-self._size // BLOCK) * BLOCK
        self._samples = np.full((n_fields, n_classes, slots), EMPTY, np.float32)
        self._frames = np.full((n_fields, slots), -1, np.int32)
        self._seen, self._rng = np.zeros(n_fields, np.int64), np.random.default_rng(seed)

    def offer(self, number: int, frame: Frame, field_ids: np.ndarray) -> None:
        """Show the reservoir a frame. `field_ids` is each pixel's field, or -1."""
        slots = _slots(field_ids, self._rng.random(len(field_ids)), self._seen, self._size)
        pixels = np.flatnonzero(slots >= 0)
        self._samples[field_ids[pixels], :, slots[pixels]] = on_host(logits_at(frame, beside(pixels, frame.scores)))
        self._frames[field_ids[pixels], slots[pixels]] = number

    def fields(self) -> Fields:
        """The fields, with Silverman's bandwidth."""
        counts = np.minimum(self._seen, self._size).astype(np.float32)
        if not counts.any():
            raise InputError("No pixel of the fitting frames has data.")
        return Fields(self._samples, counts, silverman(self._samples, counts))

    def without(self, number: int, fields: Fields, chosen: np.ndarray) -> Fields:
        """The chosen fields as they would be without the samples of one frame."""
        own = self._frames[chosen] == number
        samples = np.where(own[:, None], np.float32(EMPTY), fields.samples[chosen])
        return Fields(samples, fields.counts[chosen] - own.sum(1, np.float32), fields.widths[chosen])


def widened(fields: Fields, factor: float) -> Fields:
    """The fields with `factor` times their bandwidth."""
    return Fields(fields.samples, fields.counts, np.maximum(fields.widths * np.float32(factor), NARROWEST))


@kernel
def _slots(field_ids: np.ndarray, draws: np.ndarray, seen: np.ndarray, size: int) -> np.ndarray:
    """Vitter's algorithm R: the slot that each pixel takes over, or -1."""
    slots = np.full(len(field_ids), -1, np.int32)
    for i, field in enumerate(field_ids):
        if field >= 0:
            slot = seen[field] if seen[field] < size else int(draws[i] * (seen[field] + 1))
            seen[field] += 1
            if slot < size:
                slots[i] = slot
    return slots
