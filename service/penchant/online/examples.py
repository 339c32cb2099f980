"""Examples in log order, from labelled events and settled impressions alike."""

from collections.abc import Sequence
from itertools import compress, groupby
from operator import attrgetter

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from penchant.model.compiled import Bytes, Floats
from penchant.model.learning import UNLABELLED
from penchant.model.rows import Rows
from penchant.online.impressions import Block, Impression

# The rows and probabilities of impressions, by the line and categories that served them.
_Origins = dict[tuple[str, tuple[str, ...]], tuple[list[int], list[bytes]]]


class Example(Struct, gc=False):
    stamp: int
    features: bytes  # A packed row.
    labels: bytes  # 0, 1 or UNLABELLED for each category.
    id: str | None = None
    block: Block | None = None  # Where a settled impression came from.
    impression: Impression | None = None
    clicks: int = 0  # Those that joined it.


class SettledBlock(Struct, gc=False):
    """A block whose window has closed, with the impressions that have labels."""

    stamp: int
    window: int
    block: Block
    categories: tuple[str, ...]  # Of the labels.
    labels: list[bytes]  # This and the next are of each impression.
    joined: list[int]  # How many clicks joined it.
    clicked: list[int]  # This and the next are of each positive label: its category's place,
    delays: list[int]  # and how long after the impression its first click came.
    number: int = 0  # Its place among all that ever settled.

    @property
    def size(self) -> int:
        """About how many bytes it takes in memory."""
        impressions = self.block.impressions
        features = sum(map(len, map(attrgetter("features"), impressions)))
        return features + len(impressions) * (9 * len(self.categories) + 300) + 2000

    def with_categories(self, categories: tuple[str, ...]) -> SettledBlock:
        if categories == self.categories:
            return self
        old = np.frombuffer(b"".join(self.labels), np.uint8).reshape(-1, len(self.categories))
        labels = select_columns(old, self.categories, categories, UNLABELLED)
        places = {category: at for at, category in enumerate(categories)}
        kept = [self.categories[at] in places for at in self.clicked]
        return replace(
            self,
            categories=categories,
            labels=[row.tobytes() for row in labels],
            clicked=[places[self.categories[at]] for at in compress(self.clicked, kept)],
            delays=list(compress(self.delays, kept)),
        )


class Batch(Struct):
    """Examples, and the same as arrays."""

    categories: tuple[str, ...]  # Those of all live lines together.
    examples: Sequence[Example]
    rows: Rows
    all_labels: Bytes
    origins: _Origins = field(default_factory=dict)
    skipped: Sequence[Example] = ()  # Impressions that teach nothing; their labels may be empty.
    predictions: dict[str, Floats] = field(default_factory=dict)  # By line; NaN where refused.

    @classmethod
    def of(
        cls, examples: list[Example], categories: tuple[str, ...], skipped: Sequence[Example] = ()
    ) -> Batch:
        rows = Rows.join([example.features for example in examples])
        labels = np.frombuffer(b"".join([example.labels for example in examples]), np.uint8)
        by_category = labels.reshape(len(examples), len(categories))
        return cls(categories, examples, rows, by_category, _origins(examples), skipped)

    @property
    def size(self) -> int:
        return len(self.examples)

    @property
    def impressions(self) -> int:
        """The rest are labelled events."""
        return sum(len(rows) for rows, _ in self.origins.values())

    def oldest(self) -> int:
        """About the earliest stamp. An impression settles a window after its own."""
        return min(self.examples[0].stamp, self.examples[-1].stamp)

    def labels(self, categories: Sequence[str]) -> Bytes:
        return select_columns(self.all_labels, self.categories, categories, UNLABELLED)

    def served(self, line: str, categories: Sequence[str]) -> Floats:
        """What `line` served for its impressions, or predicted for labelled events; else NaN."""
        served = self.predictions[line].copy()
        for own, (rows, probabilities) in self.origins.items():
            block = np.frombuffer(b"".join(probabilities)).reshape(len(rows), -1)
            served[rows] = (
                select_columns(block, own[1], categories, np.nan) if own[0] == line else np.nan
            )
        return served


def _origins(examples: list[Example]) -> _Origins:
    origins: _Origins = {}
    end = 0
    for block, run in groupby(examples, attrgetter("block")):
        own = list(run)
        start, end = end, end + len(own)
        if block:
            rows, served = origins.setdefault((block.line, block.categories), ([], []))
            rows += range(start, end)
            served += map(attrgetter("impression.probabilities"), own)
    return origins


def select_columns[ScalarT: np.generic](
    matrix: NDArray[ScalarT], names: Sequence[str], wanted: Sequence[str], missing: float
) -> NDArray[ScalarT]:
    if names == wanted:
        return matrix
    column = {name: at for at, name in enumerate(names)}
    padded = np.insert(matrix, len(names), missing, axis=1)
    return padded[:, [column.get(name, -1) for name in wanted]]
