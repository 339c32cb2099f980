"""A design in about a quarter of the bytes, with nothing lost. Every pass reads it again.

Most numbers take few values, as counts do. Such a column is kept as a byte a row and a palette.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.model.compiled import Bytes, Indices, Integers, long_kernel
from penchant.training.fitting.design import Design

_COLOURS = 256
_SLOT_BITS = 10


class Compressed(NamedTuple):
    codes: Bytes  # Of the columns in `narrow`.
    palettes: Indices  # A row for each of those, with the bits of each float.
    narrow: Integers
    others: Indices  # The bits of the columns in `wide`.
    wide: Integers
    lengths: NDArray[Any]  # Each row's count of tokens.
    tokens: NDArray[Any]
    token_columns: int

    def design(self) -> Design:
        bits = np.empty((len(self.codes), len(self.narrow) + len(self.wide)), np.int32)
        _expand(self.codes, self.palettes, self.narrow, self.others, self.wide, bits)
        starts = np.zeros(len(self.lengths) + 1, np.int64)
        np.cumsum(self.lengths, out=starts[1:])
        tokens = self.tokens.astype(np.int32)
        return Design(bits.view(np.float32), starts, tokens, self.token_columns)


def compress(design: Design) -> Compressed:
    bits = design.numbers.view(np.int32)
    codes, sizes = np.empty(bits.shape, np.uint8), np.zeros(bits.shape[1], np.int64)
    palettes = np.zeros((bits.shape[1], _COLOURS), np.int32)
    _code(bits, np.full((bits.shape[1], 2**_SLOT_BITS), -1, np.int16), palettes, sizes, codes)
    narrow, wide = np.flatnonzero(sizes <= _COLOURS), np.flatnonzero(sizes > _COLOURS)
    codes = codes.take(narrow, axis=1) if len(wide) else codes
    return Compressed(
        codes, palettes[narrow], narrow, bits.take(wide, axis=1), wide, *_tokens(design)
    )


def _tokens(design: Design) -> tuple[NDArray[Any], NDArray[Any], int]:
    lengths, columns = np.diff(design.starts), design.token_columns
    return (
        lengths.astype(np.min_scalar_type(lengths.max(initial=0))),
        design.tokens[: design.starts[-1]].astype(np.min_scalar_type(columns)),
        columns,
    )


@long_kernel
def _code(
    bits: Indices, slots: NDArray[np.int16], palettes: Indices, sizes: Integers, codes: Bytes
) -> None:
    """A column that overflows its palette ends with a size above `_COLOURS`."""
    for row in range(bits.shape[0]):
        for column in range(bits.shape[1]):
            if sizes[column] > _COLOURS:
                continue
            value = bits[row, column]
            slot = np.uint64((value * 2654435761 & 0xFFFFFFFF) >> (32 - _SLOT_BITS))
            code = slots[column, slot]
            while code >= 0 and palettes[column, np.uint64(code)] != value:
                slot = (slot + np.uint64(1)) & np.uint64(2**_SLOT_BITS - 1)
                code = slots[column, slot]
            if code < 0:
                code = sizes[column]
                sizes[column] += 1
                if code < _COLOURS:
                    slots[column, slot], palettes[column, code] = code, value
            codes[row, column] = code


@long_kernel
def _expand(
    codes: Bytes, palettes: Indices, narrow: Integers, others: Indices, wide: Integers, out: Indices
) -> None:
    for row in range(len(out)):
        for at in range(len(narrow)):
            out[row, np.uint64(narrow[at])] = palettes[at, codes[row, at]]
        for at in range(len(wide)):
            out[row, np.uint64(wide[at])] = others[row, at]
