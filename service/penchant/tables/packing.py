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
_SORT, _SLOT, _NAME_START, _NAME_END, _NEXT_BYTE, _NEXT_ITEM = range(6)  # A column's plan.
_ABSENT = -1


def pack_frame(frame: pl.DataFrame, rows: int) -> Rows:
    """Columns must be Float64, String or lists of String. Nulls are left out."""
    columns = frame.get_columns()
    sorts = [
        _NUMBER if cells.dtype == pl.Float64 else _TOKEN if cells.dtype == pl.String else _LIST
        for cells in columns
    ]
    numbers = np.empty((sorts.count(_NUMBER), rows))
    lengths = np.empty((len(sorts) - len(numbers), rows), np.int32)  # Of a token or of a list.
    plan = np.zeros((len(columns), 6), np.int64)
    names = [cells.name.encode() for cells in columns]
    size = sum(map(len, names))  # The names come first in the text, and then the tokens.
    tokens, items = [pl.Series(dtype=pl.String)], [np.empty(0, np.int32)]
    token_lengths = iter(_lengths(frame.select(pl.col(pl.String))))
    name_start = room = item_count = number_slot = length_slot = 0
    for column, cells, sort, name in zip(plan, columns, sorts, names, strict=True):
        slot = number_slot if sort == _NUMBER else length_slot
        column[:] = sort, slot, name_start, name_start + len(name), size, item_count
        name_start += len(name)
        room += (rows - cells.null_count()) * (HEADER_BYTES + len(name) + NUMBER_BYTES)
        if sort == _NUMBER:
            numbers[slot], number_slot = cells.to_numpy(), slot + 1
            continue
        if sort == _LIST:
            lists = cells.list.drop_nulls()
            lengths[slot] = lists.list.len().fill_null(0).to_numpy()
            cells = lists.explode(empty_as_null=False, keep_nulls=False)
            items.append(_lengths(cells.to_frame())[0])
            item_count += len(cells)
        else:
            lengths[slot] = next(token_lengths)
        size += int((items[-1] if sort == _LIST else lengths[slot].clip(0)).sum())
        tokens.append(cells)
        length_slot += 1
    text = pl.concat(tokens, rechunk=False).str.join("").cast(pl.Binary).item()
    out = np.empty(room + size + HEADER_BYTES * (rows + item_count), np.uint8)
    offsets = np.zeros(rows + 1, np.int64)
    joined = np.frombuffer(b"".join([*names, text]), np.uint8)
    _pack(plan, numbers, lengths, np.concatenate(items), joined, out, offsets)
    data = out[: offsets[-1]]
    data.flags.writeable = False
    return Rows(data, offsets)


def _lengths(tokens: pl.DataFrame) -> Indices:
    """A row for each column. One query for all is several times faster than one for each."""
    return tokens.select(pl.all().str.len_bytes().cast(pl.Int32).fill_null(_ABSENT)).to_numpy().T


@long_kernel
def _pack(
    plan: Integers,
    numbers: Floats,
    lengths: Indices,
    items: Indices,
    text: Bytes,
    out: Bytes,
    offsets: Integers,
) -> None:
    for row in range(len(offsets) - 1):
        at, present = offsets[row] + HEADER_BYTES, 0
        for column in plan:
            sort, slot, start = column[_SORT], column[_SLOT], column[_NEXT_BYTE]
            length = 0 if sort == _NUMBER else np.int64(lengths[np.uint64(slot), row]).item()
            if sort == _NUMBER and np.isnan(numbers[np.uint64(slot), row]):
                continue
            if length == _ABSENT or (sort == _LIST and length == 0):
                continue
            present += 1
            at = write_text(out, at, text, column[_NAME_START], column[_NAME_END])
            if sort == _NUMBER:
                bits = np.float64(numbers[np.uint64(slot), row]).view(np.int64).item()
                at = write_item(out, at, FLOAT_TAG, bits)
            elif sort == _TOKEN:
                at = write_text(out, at, text, start, start + length)
                column[_NEXT_BYTE] += length
            else:
                at = write_item(out, at, LIST_TAG, length)
                for item in items[column[_NEXT_ITEM] : column[_NEXT_ITEM] + length]:
                    at = write_text(out, at, text, column[_NEXT_BYTE], column[_NEXT_BYTE] + item)
                    column[_NEXT_BYTE] += item
                column[_NEXT_ITEM] += length
        write_item(out, offsets[row], MAP_TAG, present)
        offsets[row + 1] = at
