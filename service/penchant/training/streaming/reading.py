"""A table read as one piece if it fits in memory, and otherwise as many."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from penchant.errors import Invalid
from penchant.tables.examples import Examples
from penchant.training.dataset import Dataset, read_dataset
from penchant.training.streaming.pieces import OnePiece, Pieces, Reader, read_locally

_BYTES_PER_CELL = 20  # What a fit needs beside the table itself.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def read_pieces(
    examples: Examples, room: float, on_spark: Reader | None, show: Callable[[float], None]
) -> Pieces[Dataset]:
    """A sparse table is never joined, since that would give every row every column."""
    if not (on_spark or examples.source.is_sparse or _memory_needed(examples) > room):
        return OnePiece(read_dataset(examples, show))
    examples.settle()
    chunks = (on_spark or read_locally)(examples.source, examples.columns)
    return chunks.map(examples.batch).map(partial(Dataset.of, examples))


def memory_allowed(asked: str | None) -> float:
    """In bytes: what was asked for, or else half of the machine's or the container's."""
    if asked is None:
        limits = [
            Path(name).read_text().strip() for name in _CONTAINER_LIMITS if Path(name).exists()
        ]
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return min([machine, *(int(limit) for limit in limits if limit.isdigit())]) / 2
    size = re.fullmatch(r"0|(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", asked.strip().lower())
    if not size:
        raise Invalid(f"--memory is a size such as 4GB or 500MB, or 0; not {asked!r}")
    if not size[1]:
        return 0.0
    return float(float(size[1]) * (1024 if size[3] else 1000) ** (1 + "kmgt".index(size[2])))


def _memory_needed(examples: Examples) -> float:
    """Roughly what a fit in memory would take, going by the table's first rows."""
    features, labels, extras, *_ = next(examples.batches())
    cells = len(labels) * features.width + labels.size
    size = cells * _BYTES_PER_CELL + features.estimated_size() + extras.estimated_size()
    return size / (examples.source.fraction or 1)
