"""Entries of the `examples` stream, where settled examples wait to be archived."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Raw, Struct, msgpack

from penchant.log.interface import ENTRY_BYTES, START, Entry, Position
from penchant.model.spec import Kind
from penchant.online.examples import Batch
from penchant.online.wire import unseal

_outline = msgpack.Decoder(dict[str, Raw]).decode


class Settled(Struct, array_like=True, gc=False):
    id: str | None
    stamp: int
    features: bytes
    labels: bytes
    probabilities: bytes = b""  # This and the next are an impression's.
    shown: dict[str, float] | None = None


class Page(Struct):
    """Consecutive examples of one origin. A commit's pages count once its last one is there."""

    commit: str
    categories: tuple[str, ...]  # Of the labels.
    line: str | None  # The line that served them; None for labelled events.
    served: tuple[str, ...]  # The categories of the probabilities.
    examples: list[Settled]
    kinds: dict[str, Kind] | None = None  # Of the features. Only a commit's last page has them.


def paginate(batch: Batch, line: str, commit: str) -> Iterator[tuple[Page, int]]:
    """The examples that `line` learned, in pages, each with its size."""
    refused = np.isnan(batch.predictions[line][:, 0]).tolist()
    page, size = None, 0
    for example, is_refused in zip(batch.examples, refused, strict=True):
        if is_refused:
            continue
        block, impression = example.block, example.impression
        source, served = (block.line, block.categories) if block else (None, ())
        if page is None or (page.line, page.served) != (source, served) or size > ENTRY_BYTES:
            if page:
                yield page, size
            page, size = Page(commit, batch.categories, source, served, []), 0
        settled = Settled(example.id, example.stamp, example.features, example.labels)
        if impression:
            settled.probabilities, settled.shown = impression.probabilities, impression.shown
        page.examples.append(settled)
        size += len(settled.features) + len(settled.labels) + len(settled.probabilities) + 32
    if page:
        yield page, size


def names_in(pages: Iterable[Page]) -> list[str]:
    rows = (_outline(example.features) for page in pages for example in page.examples)
    return list({name for row in rows for name in row})


class Filing(NamedTuple):
    """What goes into one file."""

    pages: list[Page]
    kinds: dict[str, Kind]
    end: Position


def next_filing(entries: Iterable[Entry], most_bytes: int) -> Filing | None:
    """Whole commits, up to about `most_bytes`, or until a release changes a feature's kind."""
    filing, size = Filing([], {}, START), 0
    unfinished: list[Page] = []
    for position, data in entries:
        page, size = unseal(data, Page), size + len(data)
        if unfinished and unfinished[0].commit != page.commit:  # Their learner died.
            unfinished = []
        unfinished.append(page)
        if page.kinds is not None:
            if any(filing.kinds.get(name, kind) != kind for name, kind in page.kinds.items()):
                break
            filing = Filing(filing.pages + unfinished, filing.kinds | page.kinds, position)
            unfinished = []
            if size >= most_bytes:
                break
    return filing if filing.pages else None
