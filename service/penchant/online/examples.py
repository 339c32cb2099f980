"""Examples in log order, from labelled events and settled impressions alike."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from penchant.model.compiled import Bytes, Floats
from penchant.model.learning import UNLABELLED
from penchant.model.rows import Rows
from penchant.online.impressions import Block, Impression

_Scalar = TypeVar("_Scalar", bound=np.generic)


class Example(Struct, gc=False):
    stamp: int
    features: bytes  # A packed row.
    labels: bytes  # 0, 1 or UNLABELLED for each category.
    id: str | None = None
    block: Block | None = None  # Where a settled impression came from.
    impression: Impression | None = None
    clicks: int = 0  # Those that joined it.


class Batch:
    """Examples as arrays. `categories` are those of all live lines together."""

    def __init__(
        self, examples: list[Example], categories: tuple[str, ...], skipped: Sequence[Example] = ()
    ) -> None:
        self.examples, self.size = examples, len(examples)
        self.skipped = skipped  # Impressions that settled but teach nothing; labels may be empty.
        self.categories = categories
        self.predictions: dict[str, Floats] = {}  # By line, made before learning; NaN if refused.

    @cached_property
    def rows(self) -> Rows:
        return Rows.join([example.features for example in self.examples])

    @cached_property
    def events(self) -> int:
        """How many of the examples are labelled events."""
        return self.size - sum(len(rows) for rows, _ in self._served.values())

    def every(self, first: int, stride: int) -> list[Example]:
        return self.examples[first::stride]

    def oldest(self) -> int:
        """About the earliest stamp. An impression settles a window after its own."""
        return min(self.examples[0].stamp, self.examples[-1].stamp)

    def labels(self, categories: Sequence[str]) -> Bytes:
        return select_columns(self._labels, self.categories, categories, UNLABELLED)

    def served(self, line: str, categories: Sequence[str]) -> Floats:
        """What `line` served for its impressions, or predicted for labelled events; else NaN."""
        served = self.predictions[line].copy()
        for own, (rows, probabilities) in self._served.items():
            block = np.frombuffer(b"".join(probabilities)).reshape(len(rows), -1)
            served[rows] = (
                select_columns(block, own[1], categories, np.nan) if own[0] == line else np.nan
            )
        return served

    @cached_property
    def _labels(self) -> Bytes:
        joined = b"".join([example.labels for example in self.examples])
        return np.frombuffer(joined, np.uint8).reshape(-1, len(self.categories))

    @cached_property
    def _served(self) -> dict[tuple[str, tuple[str, ...]], tuple[list[int], list[bytes]]]:
        """The rows and probabilities of the impressions, by the line and categories that served."""
        groups: dict[tuple[str, tuple[str, ...]], tuple[list[int], list[bytes]]] = {}
        end = 0
        for block, run in groupby(self.examples, attrgetter("block")):
            own = list(run)
            start, end = end, end + len(own)
            if block:
                rows, served = groups.setdefault((block.line, block.categories), ([], []))
                rows += range(start, end)
                served += map(attrgetter("impression.probabilities"), own)
        return groups


def select_columns(
    matrix: NDArray[_Scalar], names: Sequence[str], wanted: Sequence[str], missing: float
) -> NDArray[_Scalar]:
    if names == wanted:
        return matrix
    column = {name: at for at, name in enumerate(names)}
    padded = np.insert(matrix, len(names), missing, axis=1)
    return padded[:, [column.get(name, -1) for name in wanted]]
