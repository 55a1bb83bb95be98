"""An array joined from parts as they come, so that its text is never in memory twice."""

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of


class GrowingArray:
    """Raises ValueError for a null, or if there is no part."""

    def __init__(self, kind: pa.DataType, most_text: int) -> None:
        self._kind, self._used = kind, 0
        self._parts: list[pa.Array] = []
        self._lengths: list[Array] = []
        fields = kind if pa.types.is_struct(kind) else ()
        self._fields = [GrowingArray(field.type, most_text) for field in fields]
        # Pages that are never written take no memory.
        self._text = np.empty(most_text * (kind == pa.large_string()), np.uint8)

    def append(self, part: pa.Array) -> None:
        if part.null_count:
            raise ValueError("a value is missing")
        if self._fields:
            for field, own in zip(self._fields, part.flatten(), strict=True):
                field.append(own)
        elif len(self._text):
            _, offsets, data = part.buffers()
            bounds = np.frombuffer(offsets, np.int64, len(part) + 1, 8 * part.offset)
            text = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
            self._text[self._used : self._used + len(text)] = text
            self._used += len(text)
            self._lengths.append(np.diff(bounds))
        else:
            self._parts.append(part)

    def finish(self) -> pa.Array:
        if self._fields:
            return pa.StructArray.from_arrays([f.finish() for f in self._fields], self._kind.names)
        if not len(self._text):
            return pa.concat_arrays(self._parts)
        offsets = offsets_of(np.concatenate(self._lengths))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._text[: self._used])]
        return pa.Array.from_buffers(self._kind, len(offsets) - 1, buffers)
