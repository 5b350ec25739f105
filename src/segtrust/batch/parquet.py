"""The journal's rows of segments or classes as a Parquet file, a bounded chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from segtrust.data.spec import InputSpec
from segtrust.io.atomic import writing

_CHUNK_FRAMES, _CHUNK_BYTES = 1000, 2**23
Decide = Callable[[np.ndarray, np.ndarray], pa.Array]
"""From rows, and whether drift withholds the promise from each, to a column."""


@dataclass(frozen=True)
class ParquetTable:
    layout: np.dtype
    left_out: Sequence[str]
    spec: InputSpec
    decisions: Mapping[str, Decide]
    """Further columns by name."""

    def write(self, path: str, frames: Iterable[tuple[str, bytes, bool]]) -> Iterator[tuple[np.ndarray, pa.Table]]:
        """Write (name, packed rows, withheld) of each frame, and hand on the rows and the table of each chunk."""
        schema = self._table(pa.array([], pa.string()), np.zeros(0, self.layout), np.zeros(0, bool)).schema
        with writing(path) as temporary, pq.ParquetWriter(temporary, schema) as writer:
            for chunk in _chunks(frames):
                names, packed, withheld = zip(*chunk, strict=True)
                rows = np.frombuffer(b"".join(packed), self.layout)
                owners = np.repeat(np.arange(len(names)), [len(each) // self.layout.itemsize for each in packed])
                writer.write_table(
                    table := self._table(pa.array(names).take(owners), rows, np.array(withheld, bool)[owners])
                )
                yield rows, table

    def _table(self, frames: pa.Array, rows: np.ndarray, withheld: np.ndarray) -> pa.Table:
        columns, class_names = {"frame": frames}, self.spec.class_names
        for name in self.layout.names or ():
            if name == "box":
                width = 2 * self.spec.dimensions
                columns[name] = pa.FixedSizeListArray.from_arrays(rows[name][:, :width].ravel(), width)
            elif name not in self.left_out:
                columns[name] = pa.array(np.ascontiguousarray(rows[name]))
            if name == "class":
                columns["class_name"] = pa.array(class_names).take(columns[name])
        return pa.table(columns | {name: decide(rows, withheld) for name, decide in self.decisions.items()})


def _chunks(frames: Iterable[tuple[str, bytes, bool]]) -> Iterator[list[tuple[str, bytes, bool]]]:
    chunk: list[tuple[str, bytes, bool]] = []
    size = 0
    for frame in frames:
        if len(chunk) == _CHUNK_FRAMES or size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(frame)
        size += len(frame[1])
    yield chunk
