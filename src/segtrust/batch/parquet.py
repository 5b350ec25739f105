"""The journal's rows of segments or classes as a Parquet file, a bounded chunk at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from segtrust.data.spec import InputSpec
from segtrust.decisions.cleaning import kept
from segtrust.decisions.guarantee import Threshold
from segtrust.io.atomic import writing

_CHUNK_FRAMES, _CHUNK_BYTES = 1000, 2**23


@dataclass(frozen=True)
class ParquetTable:
    layout: np.dtype
    left_out: Sequence[str]
    spec: InputSpec
    threshold: Threshold | None = None

    def write(self, path: str, frames: Iterable[tuple[str, bytes]]) -> Iterator[np.ndarray]:
        """Write (name, packed rows) of each frame, and hand on the rows of each chunk."""
        schema = self._table(pa.array([], pa.string()), np.zeros(0, self.layout)).schema
        with writing(path) as temporary, pq.ParquetWriter(temporary, schema) as writer:
            for names, packed in _chunks(frames):
                rows = np.frombuffer(b"".join(packed), self.layout)
                owners = np.repeat(np.arange(len(names)), [len(each) // self.layout.itemsize for each in packed])
                writer.write_table(self._table(pa.array(names).take(owners), rows))
                yield rows

    def _table(self, frames: pa.Array, rows: np.ndarray) -> pa.Table:
        columns, class_names = {"frame": frames}, self.spec.class_names
        for name in self.layout.names or ():
            if name == "box":
                width = 2 * self.spec.dimensions
                columns[name] = pa.FixedSizeListArray.from_arrays(rows[name][:, :width].ravel(), width)
            elif name not in self.left_out:
                columns[name] = pa.array(np.ascontiguousarray(rows[name]))
            if name == "class":
                columns["class_name"] = pa.array(class_names).take(columns[name])
        if self.threshold is not None:
            columns["kept"] = pa.array(kept(rows, len(class_names), self.threshold))
        return pa.table(columns)


def _chunks(frames: Iterable[tuple[str, bytes]]) -> Iterator[tuple[list[str], list[bytes]]]:
    names: list[str] = []
    packed: list[bytes] = []
    size = 0
    for name, rows in frames:
        if len(names) == _CHUNK_FRAMES or size > _CHUNK_BYTES:
            yield names, packed
            names, packed, size = [], [], 0
        names.append(name)
        packed.append(rows)
        size += len(rows)
    yield names, packed
