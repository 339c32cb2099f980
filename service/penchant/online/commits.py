"""What the learner writes to the log, and how followers read it back.

A line's changes go to `updates` as parts, then an `Update` that makes them count. Parts whose
`Update` never came, because their learner died, are passed over.
"""

import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct, field

from penchant.log.interface import END, START, Log, Position, Stream, Survey
from penchant.log.pages import Pages
from penchant.model.compiled import Tensors
from penchant.online.guard.state import Guard
from penchant.online.wire import seal, unseal
from penchant.pacing import SLICE_BYTES, paced, slices, zeros

PART_BYTES = SLICE_BYTES
_PART = b"\0"  # No record has format 0.
_ID_LENGTH = 16


class Progress(Struct):
    """How far the fold has come. It outlives lines, so a new release drops no backlog."""

    commits: int = 0
    feedback: Position = START
    impressions: Position = START
    # Entries read or known to be lost. A stream that is missing here is being counted anew.
    counted: dict[Stream, int] = field(default_factory=lambda: {"feedback": 0, "impressions": 0})
    guard: Guard = field(default_factory=Guard)
    lost_entries: int = 0
    resets: int = 0  # Times that the log came back older, empty or with a hole in `updates`.

    @property
    def rank(self) -> tuple[int, int]:
        """It only ever rises, and a new history outranks the one that it replaced."""
        return self.resets, self.commits

    def start_afresh(self, survey: Survey) -> None:
        """Go on in a log that went back. Its clock may be behind the old one's, too."""
        self.counted = {}
        self.feedback = min(self.feedback, survey.extents["feedback"].last)
        self.impressions = min(self.impressions, survey.extents["impressions"].last)


class LineState(Struct):
    """Where a line stands after the commit `id`. Before its first, `id` is the line's name."""

    id: str
    revision: int = 0
    counts: dict[str, int] = field(default_factory=dict)


class Head(Struct):
    """The last commit. The next one must quote it, byte for byte."""

    progress: Progress
    lines: dict[str, LineState]


class Update(Struct):
    line: str
    parent: str
    state: LineState
    categories: tuple[str, ...]
    arrays: dict[str, tuple[str, tuple[int, ...]]]  # Each type and shape, in the parts' order.


def commit_id() -> str:
    return secrets.token_hex(_ID_LENGTH // 2)


def encode_update(
    line: str, parent: str, state: LineState, categories: tuple[str, ...], tensors: Tensors
) -> tuple[Iterator[bytes], bytes]:
    """The parts, and the entry that follows them."""
    arrays = {name: (array.dtype.str, array.shape) for name, array in tensors.items()}
    return _parts(state.id, tensors), seal(Update(line, parent, state, categories, arrays))


def _parts(id_: str, tensors: Tensors) -> Iterator[bytes]:
    tag = _PART + id_.encode()
    pieces: list[Any] = [tag]
    room = PART_BYTES
    for array in tensors.values():
        rest = array.reshape(-1).view(np.uint8).data
        while len(rest) >= room:
            yield b"".join([*pieces, rest[:room]])
            pieces, rest, room = [tag], rest[room:], PART_BYTES
        pieces.append(rest)
        room -= len(rest)
    if room < PART_BYTES:
        yield b"".join(pieces)


class UpdateReader:
    """Reads the updates of one line."""

    def __init__(self, log: Log, line: str, position: Position) -> None:
        self.position = position
        self._line = line
        self._pages = Pages(log, "updates", 16, 2 * PART_BYTES)
        self._parts: dict[bytes, list[memoryview]] = {}

    def read(self, until: Position = END) -> Iterator[tuple[Update, Tensors]]:
        """Each whole update past the position, which moves on."""
        for position, data in paced(self._pages.scan(self.position, until)):
            if data.startswith(_PART):
                self.position = position
                id_, content = data[1 : 1 + _ID_LENGTH], memoryview(data)[1 + _ID_LENGTH :]
                self._parts.setdefault(id_, []).append(content)
                continue
            update = unseal(data, Update)
            self.position = position
            if update.line == self._line:
                parts, self._parts = self._parts.get(update.state.id.encode(), []), {}
                if (tensors := _assemble(update, parts)) is not None:
                    yield update, tensors
            else:
                self._parts.pop(update.state.id.encode(), None)


def _assemble(update: Update, parts: list[memoryview]) -> Tensors | None:
    """None where some parts were trimmed away."""
    tensors = {name: zeros(shape, dtype) for name, (dtype, shape) in update.arrays.items()}
    if sum(map(len, parts)) != sum(array.nbytes for array in tensors.values()):
        return None
    parts.reverse()
    for array in tensors.values():
        whole = array.reshape(-1).view(np.uint8).data
        for some in slices(len(whole), 1):
            unfilled = whole[some]
            while unfilled:
                part = parts.pop()
                size = min(len(part), len(unfilled))
                unfilled[:size], unfilled = part[:size], unfilled[size:]
                if size < len(part):
                    parts.append(part[size:])
    return tensors
