"""A frame of features as the MessagePack rows that the encoder reads."""

import numpy as np
import polars as pl

from penchant.model.compiled import Bytes, Floats, Indices, Integers, long_kernel
from penchant.model.rows import (
    FLOAT_TAG,
    HEADER_BYTES,
    LIST_TAG,
    MAP_TAG,
    NUMBER_BYTES,
    Rows,
    write_item,
    write_text,
)

_NUMBER, _TOKEN, _LIST = range(3)
_SORT, _SLOT, _NAME_START, _NAME_END, _NEXT_TOKEN, _NEXT_BYTE = range(6)  # A column's plan.
_ABSENT = -1
_NO_TOKENS = pl.Series(dtype=pl.String)


def pack_frame(frame: pl.DataFrame, rows: int) -> Rows:
    """Columns must be Float64, String or lists of String. Nulls are left out."""
    numbers: list[Floats] = []
    counts: list[Indices] = []  # Of each list's items.
    tokens = [pl.Series(frame.columns, dtype=pl.String)]  # The names, and then each column's.
    plan = np.zeros((frame.width, 6), np.int64)
    for column, cells in zip(plan, frame, strict=True):
        if cells.dtype == pl.Float64:
            column[:2] = _NUMBER, len(numbers)
            numbers.append(cells.to_numpy())
            cells = _NO_TOKENS
        elif cells.dtype == pl.String:
            column[_SORT] = _TOKEN
        else:
            column[:2], lists = (_LIST, len(counts)), cells.list.drop_nulls()
            counts.append(lists.list.len().fill_null(0).to_numpy())
            cells = lists.explode(empty_as_null=False, keep_nulls=False)
        tokens.append(cells)
    text, lengths, firsts, starts = _joined(tokens)
    name_lengths = lengths[: frame.width]
    plan[:, _NAME_END] = name_lengths.cumsum()
    plan[:, _NAME_START] = plan[:, _NAME_END] - name_lengths
    plan[:, _NEXT_TOKEN], plan[:, _NEXT_BYTE] = firsts, starts
    present = [rows - cells.null_count() for cells in frame]
    room = int(np.dot(present, name_lengths + HEADER_BYTES + NUMBER_BYTES))
    out = np.empty(room + len(text) + HEADER_BYTES * (rows + len(lengths)), np.uint8)
    offsets = np.zeros(rows + 1, np.int64)
    floats = np.array(numbers, np.float64).reshape(len(numbers), rows)
    sizes = np.array(counts, np.int32).reshape(len(counts), rows)
    _pack(plan, floats, sizes, lengths, text, out, offsets)
    data = out[: offsets[-1]]
    data.flags.writeable = False
    return Rows(data, offsets)


def _joined(parts: list[pl.Series]) -> tuple[Bytes, Indices, Integers, Integers]:
    """All their text, each cell's length, and the cell and byte at which each later part starts."""
    every = pl.concat(parts, rechunk=False)
    text = np.frombuffer(every.str.join("").cast(pl.Binary).item(), np.uint8)
    lengths = every.str.len_bytes().cast(pl.Int32).fill_null(_ABSENT).to_numpy(writable=True)
    ends = np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64)
    sizes = [
        lengths[end - len(part) : end].sum() - _ABSENT * part.null_count()
        for part, end in zip(parts, ends, strict=False)
    ]
    return text, lengths, ends, np.cumsum(sizes, dtype=np.int64)


@long_kernel
def _pack(
    plan: Integers,
    numbers: Floats,
    list_sizes: Indices,
    lengths: Indices,
    text: Bytes,
    out: Bytes,
    offsets: Integers,
) -> None:
    for row in range(len(offsets) - 1):
        at, present = offsets[row] + HEADER_BYTES, 0
        for column in plan:
            sort, slot, first = column[_SORT], np.uint64(column[_SLOT]), column[_NEXT_TOKEN]
            if sort == _NUMBER:
                size = _ABSENT if np.isnan(numbers[slot, row]) else 0
            elif sort == _TOKEN:
                size = np.int64(lengths[np.uint64(first + row)]).item()
            else:
                size = np.int64(list_sizes[slot, row]).item()
            if size == _ABSENT or (sort == _LIST and size == 0):
                continue
            present += 1
            at = write_text(out, at, text, column[_NAME_START], column[_NAME_END])
            if sort == _NUMBER:
                bits = np.float64(numbers[slot, row]).view(np.int64).item()
                at = write_item(out, at, FLOAT_TAG, bits)
            elif sort == _TOKEN:
                at = write_text(out, at, text, column[_NEXT_BYTE], column[_NEXT_BYTE] + size)
                column[_NEXT_BYTE] += size
            else:
                at = write_item(out, at, LIST_TAG, size)
                for item in lengths[first : first + size]:
                    at = write_text(out, at, text, column[_NEXT_BYTE], column[_NEXT_BYTE] + item)
                    column[_NEXT_BYTE] += item
                column[_NEXT_TOKEN] += size
        write_item(out, offsets[row], MAP_TAG, present)
        offsets[row + 1] = at
