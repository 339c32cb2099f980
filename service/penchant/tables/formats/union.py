"""Several files as one table, which has the columns of them all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.tables.formats.parquet import CELLS
from penchant.tables.labels import is_label
from penchant.tables.source import ROWS_PER_FILE, Chunk, Places, Source, fold, listing

Partition = Mapping[str, str | None]
Plan = dict[str, str | pl.Series]  # For each column, a file's name for it, or its value there.
_LOGGED = "as_of"  # The archive's times.
_OLDEST = datetime.fromtimestamp(0, UTC)  # The time of history that has none, beside an archive.


class Union(Source):
    """A column that differs between files only in letter case, or in spaces for `_`, is one."""

    def __init__(self, path: str, parts: Sequence[Source], partitions: Sequence[Partition]) -> None:
        super().__init__(path)
        self._parts, self._partitions = parts, partitions
        self._where = tuple((part.path, part.unit) for part in parts)
        self._names: list[dict[str, str]] = []  # For each part, its own name for each column.
        spellings: dict[str, str] = {}
        plain: set[str] = set()
        every = {name for part in parts for name in part.columns}
        for part, partition in zip(parts, partitions, strict=True):
            own = set(part.columns)
            shared = {name: spellings.get(fold(name), name) for name in part.columns}
            shared |= {name: full for full, name in part.aliases.items() if full in every}
            if spellings and not part.event_features and not spellings.keys() & map(fold, own):
                raise Invalid(
                    f"{part.path} has none of the columns of {parts[0].path}, but "
                    f"{listing(part.columns, 3)}; if it has no header, pass --columns"
                )
            shared = {name: name if one in own else one for name, one in shared.items()}
            self._names.append({one: name for name, one in shared.items() if name not in partition})
            types = {one: part.types.get(name, pl.Null()) for name, one in shared.items()}
            for name, dtype in (types | dict.fromkeys(partition, pl.String())).items():
                spellings.setdefault(fold(name), name)
                self.has_fixed_types &= self.types.setdefault(name, dtype) == dtype
            self.has_fixed_types &= part.has_fixed_types
            self.untyped.update(partition, (shared[name] for name in part.untyped & own))
            plain |= own - part.event_fields
            self.event_features |= part.event_features
            self.event_fields |= part.event_fields
            lenient = {name: one for name, one in self.stated.items() if not one.strict}
            self.stated |= part.stated | lenient  # One file's text makes a number lenient.
            self.aliases |= {full: shared[name] for full, name in part.aliases.items()}
            self.notes += part.notes
            self.is_sparse |= part.is_sparse
            self.target, self.weight = self.target or part.target, self.weight or part.weight
        self.event_fields -= plain
        self.reads_lazily = all(part.reads_lazily for part in parts)
        self.is_archive = all(part.is_archive for part in parts)
        self.omits_zeros = all(part.omits_zeros for part in parts)
        self._set_columns(self.types)

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        """Those of small files are joined, since each chunk has a cost of its own."""
        held: list[Chunk] = []
        for at, (part, own, complete) in enumerate(self._readings(columns)):
            for chunk in map(complete, part.chunks(own)):
                rows = chunk.frame.height + sum(len(one.places.numbers) for one in held)
                if held and (
                    rows * len(columns) > CELLS // 4 or chunk.frame.schema != held[0].frame.schema
                ):
                    yield _joined(held)
                self.fraction = (at + part.fraction) / len(self._parts)
                held.append(chunk)
        if held:
            yield _joined(held)

    def reads(self, columns: Sequence[str]) -> Iterator[Callable[[], Chunk]]:
        for part, own, complete in self._readings(columns):
            yield from (partial(_then, job, complete) for job in part.reads(own))

    def expect(self, types: Mapping[str, pl.DataType]) -> None:
        for part, names in zip(self._parts, self._names, strict=True):
            part.expect({own: types[name] for name, own in names.items() if name in types})

    def _readings(
        self, columns: Sequence[str]
    ) -> Iterator[tuple[Source, list[str], Callable[[Chunk], Chunk]]]:
        """Each part, the columns to ask it for, and what makes its chunks the table's."""
        has_archive = any(part.is_archive for part in self._parts)
        for at, (part, names) in enumerate(zip(self._parts, self._names, strict=True)):
            part.keeps_blank_rows = self.keeps_blank_rows
            given = {self.weight or "": "1", **self._partitions[at]}
            if part.lists_labels:
                given |= dict.fromkeys(filter(is_label, columns), "0")
            plan: Plan = {}
            for name in columns:
                if name in names:
                    plan[name] = names[name]
                elif name in given:
                    plan[name] = pl.Series([given[name]], dtype=pl.String)
                elif name == self.time and part.is_archive:
                    plan[name] = _LOGGED
                elif name == _LOGGED and has_archive:
                    plan[name] = pl.Series([_OLDEST])
                elif not self.is_sparse:
                    plan[name] = pl.Series([None], dtype=self.types[name])
            asked = dict.fromkeys(one for one in plan.values() if isinstance(one, str))
            own = list(asked) or part.columns[:1]
            places = Places(self.path, "", np.array([at * ROWS_PER_FILE]), self._where)
            yield part, own, partial(_completed, plan, places)


def _completed(plan: Plan, places: Places, chunk: Chunk) -> Chunk:
    given, height = {cells.name: cells for cells in chunk.frame}, chunk.frame.height
    cells = {
        name: given[one] if isinstance(one, str) else one.new_from_index(0, height)
        for name, one in plan.items()
        if not isinstance(one, str) or one in given
    }
    numbers = places.numbers + chunk.places.numbers
    return Chunk(pl.DataFrame(cells or None, height=height), places._replace(numbers=numbers))


def _then(job: Callable[[], Chunk], complete: Callable[[Chunk], Chunk]) -> Chunk:
    return complete(job())


def _joined(held: list[Chunk]) -> Chunk:
    """Empties `held`."""
    frames, places = zip(*held, strict=True)
    held.clear()
    numbers = np.concatenate([one.numbers for one in places])
    return Chunk(pl.concat(frames), places[0]._replace(numbers=numbers))
