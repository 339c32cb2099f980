"""A CSV file's features packed straight from its text, for those who need no columns of them.

Going by way of a frame costs more than learning the rows. A block in which some number is not
spelled as JSON would spell it does go that way, which defines what is right.
"""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from penchant.model.compiled import Bytes, Integers, long_kernel, step
from penchant.model.json_text import ENDING, byte_at, read_number
from penchant.model.rows import (
    FLOAT_TAG,
    HEADER_BYTES,
    MAP_TAG,
    NUMBER_BYTES,
    Rows,
    write_item,
    write_text,
)
from penchant.model.words import WORD, bytes_equal, first_marked, read_word
from penchant.tables.batch import Batch
from penchant.tables.delimited import CELL_END, GUARD, Delimited
from penchant.tables.examples import Examples
from penchant.tables.source import Chunk

_UNUSED, _TOKEN, _NUMBER = range(3)
_KIND, _NAME_START, _NAME_END = range(3)  # A column's plan.
_LAST_BITS = np.uint64(0x0101010101010101)


def packed_batches(
    examples: Examples, framed: Callable[[Collection[str]], Collection[str]]
) -> Iterator[tuple[Batch, Rows]]:
    """Each batch with its rows. Its frame may have only the features that `framed` picks."""
    source = examples.source
    if not (isinstance(source, Delimited) and examples.settle_by_first_rows()):
        yield from ((batch, batch.rows()) for batch in examples.batches())
        return
    kinds = {
        name: _NUMBER if one.kind == "number" else _TOKEN for name, one in examples.features.items()
    }
    names = [examples.names.get(column) for column in source.header]
    spelled = [(name or "").encode() for name in names]
    ends = np.cumsum([len(name) for name in spelled])
    plan = np.column_stack(
        [[_UNUSED if name is None else kinds[name] for name in names], [0, *ends[:-1]], ends]
    )
    name_text, few = np.frombuffer(b"".join(spelled), np.uint8), examples.columns_for(framed(kinds))
    for plain, places in source.plain_blocks():
        text, size = np.frombuffer(plain + ENDING, np.uint8), len(places.numbers)
        room = len(text) + size * (len(name_text) + (HEADER_BYTES + NUMBER_BYTES) * (len(plan) + 1))
        out, offsets = np.empty(room, np.uint8), np.zeros(size + 1, np.int64)
        if _pack(text, plan, name_text, out, offsets):
            out.flags.writeable = False
            yield (
                examples.batch(Chunk(source.parse(plain, few), places)),
                Rows(out[: offsets[-1]], offsets),
            )
        else:
            batch = examples.batch(Chunk(source.parse(plain, examples.columns), places))
            yield batch, batch.rows()
    examples.finish()


@long_kernel
def _pack(text: Bytes, plan: Integers, names: Bytes, out: Bytes, offsets: Integers) -> bool:
    """False at the first number that is not plain."""
    at = 0
    for row in range(len(offsets) - 1):
        to, present = write_item(out, offsets[row], MAP_TAG, 0), 0
        for column in plan:
            start, end = at, _cell_end(text, at)
            at = end + 1
            if column[_KIND] == _UNUSED or start == end:
                continue
            to = write_text(out, to, names, column[_NAME_START], column[_NAME_END])
            present += 1
            if column[_KIND] == _TOKEN:
                to = write_text(out, to, text, start, end - (byte_at(text, end - 1) == GUARD))
                continue
            after, is_integer, payload = read_number(text, start)
            if after != end:
                return False
            # As floats, like a frame's, so that a row has one hash.
            bits = np.float64(payload).view(np.int64).item() if is_integer else payload
            to = write_item(out, to, FLOAT_TAG, bits)
        write_item(out, offsets[row], MAP_TAG, present)
        offsets[row + 1] = to
    return True


@step
def _cell_end(text: Bytes, at: int) -> int:
    while True:
        # The end of a row differs from that of a cell only in its last bit.
        marks = bytes_equal(read_word(text, at) | _LAST_BITS, CELL_END)
        if marks:
            return at + first_marked(marks)
        at += WORD
