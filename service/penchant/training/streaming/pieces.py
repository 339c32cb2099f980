"""A table as a sequence of pieces, of which only a few are in memory at once."""

import functools
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from penchant.errors import Unavailable
from penchant.tables.source import Chunk, Source
from penchant.training.parallel import THREADS, a_few_at_a_time, in_parallel


class Pieces[Piece](Protocol):
    """Work that is given to them may run in other processes, and more than once."""

    def map[Made](self, work: Callable[[Piece], Made]) -> Pieces[Made]:
        """What `work` makes of each piece, done whenever it is needed."""

    def __iter__(self) -> Iterator[Piece]:
        """Each piece in order, brought to this process."""

    def kept[Made](self, note: Callable[[Piece], Made]) -> tuple[Pieces[Piece], Iterator[Made]]:
        """The same pieces, stored, and a note on each. They are ready after the last note."""

    def reduce(self, join: Callable[[Any, Any], Any]) -> Piece:
        """All the pieces joined into one."""

    def by_part[Made](self, work: Callable[[int, Iterable[Piece]], Made]) -> list[Made]:
        """`work` done on each numbered share of the pieces, which it can go over many times."""

    def drop(self) -> None:
        """Free what `kept` stored."""


Reader = Callable[[Source, Sequence[str]], Pieces[Chunk]]
"""Gives these columns of a table in pieces."""


class _Spill:
    """A file without a name, so that nothing is left of it however this process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()

    def put[Made](self, piece: Made) -> Callable[[], Made]:
        data = pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)
        try:
            with self._lock:
                start = self.file.tell()
                self.file.write(data)
                self.file.flush()
        except OSError as error:
            raise Unavailable(
                f"the encoded rows cannot be kept in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a folder with more room"
            ) from None
        return partial(self._get, start, len(data))

    def _get(self, start: int, size: int) -> Any:
        return pickle.loads(os.pread(self.file.fileno(), size, start))


class _OneByOne[Piece]:
    def __init__(self, jobs: Sequence[Callable[[], Piece]]) -> None:
        self._jobs = jobs

    def __iter__(self) -> Iterator[Piece]:
        return (job() for job in self._jobs)


class OnePiece[Piece](Pieces[Piece]):
    """A table in memory. Work is done on it at once, and is free to use every core."""

    def __init__(self, piece: Piece) -> None:
        self._piece = piece

    def map[Made](self, work: Callable[[Piece], Made]) -> OnePiece[Made]:
        return OnePiece(work(self._piece))

    def __iter__(self) -> Iterator[Piece]:
        yield self._piece

    def kept[Made](self, note: Callable[[Piece], Made]) -> tuple[Pieces[Piece], Iterator[Made]]:
        return self, iter(self.map(note))

    def reduce(self, join: Callable[[Any, Any], Any]) -> Piece:
        return self._piece

    def by_part[Made](self, work: Callable[[int, Iterable[Piece]], Made]) -> list[Made]:
        return [work(0, self)]

    def drop(self) -> None:
        """It stores nothing but the piece itself."""


class LocalPieces[Piece](Pieces[Piece]):
    """Made by a thread for each core, and kept on disk. `jobs` gives a job for each piece."""

    def __init__(
        self, jobs: Callable[[], Iterable[Callable[[], Piece]]], spill: _Spill | None = None
    ) -> None:
        self._jobs, self._spill = jobs, spill

    def map[Made](self, work: Callable[[Piece], Made]) -> LocalPieces[Made]:
        return LocalPieces(lambda: (partial(_after, job, work) for job in self._jobs()))

    def __iter__(self) -> Iterator[Piece]:
        return a_few_at_a_time(self._jobs())

    def kept[Made](self, note: Callable[[Piece], Made]) -> tuple[Pieces[Piece], Iterator[Made]]:
        spill = _Spill()
        stored: list[Callable[[], Piece]] = []

        def notes() -> Iterator[Made]:
            for job, noted in self.map(lambda piece: (spill.put(piece), note(piece))):
                stored.append(job)
                yield noted

        return LocalPieces(lambda: stored, spill), notes()

    def reduce(self, join: Callable[[Any, Any], Any]) -> Piece:
        return functools.reduce(join, self)

    def by_part[Made](self, work: Callable[[int, Iterable[Piece]], Made]) -> list[Made]:
        jobs = list(self._jobs())

        def on_part(part: int) -> Made:
            return work(part, _OneByOne(jobs[part::THREADS]))

        return list(in_parallel(on_part, range(min(THREADS, len(jobs)))))

    def drop(self) -> None:
        if self._spill:
            self._spill.file.close()


def read_locally(source: Source, columns: Sequence[str]) -> Pieces[Chunk]:
    return LocalPieces(partial(source.reads, columns))


def _after[Made](job: Callable[[], Any], work: Callable[[Any], Made]) -> Made:
    return work(job())
