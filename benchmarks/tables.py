"""A benchmark is a table: cases, each measured in a folder of its own, and printed as Markdown."""

import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

QUICK = "BENCHMARKS_QUICK"  # Set, it only shows that a benchmark runs: the figures mean nothing.


class Table(NamedTuple):
    name: str
    heads: str  # With " | " between them.
    measure: Callable[[Path, str, Any], Iterable[Sequence]]  # Rows, from a folder, title and case.
    cases: Mapping[str, Any]

    def chosen(self, words):
        """The cases that the words name, or all if there are none or one names the table."""
        whole = not words or self.name in words
        return {title: case for title, case in self.cases.items() if whole or title in words}


def run_tables(tables):
    """Those that the command line names. A case that fails loses only its own rows."""
    words, failed = sys.argv[1:], []
    for table in tables:
        if cases := table.chosen(words):
            print_heads(table.heads, f"### {table.name}")
        for title, case in cases.items():
            try:
                with tempfile.TemporaryDirectory() as folder:
                    for row in table.measure(Path(folder), title, case):
                        print_row(*row)
            except Exception:
                traceback.print_exc()
                print_row(title, "failed")
                failed.append(f"{table.name}, {title}")
    if failed:
        sys.exit(f"failed: {'; '.join(failed)}")


def print_heads(heads, caption=None):
    if caption:
        print(f"\n{caption}")
    print(f"\n| {heads} |\n| --- |{' ---: |' * heads.count(' | ')}")


def print_row(*cells):
    print(f"| {' | '.join(map(_cell, cells))} |", flush=True)


def ratio(more, less):
    return f"{more / less:.{0 if more >= 10 * less else 1}f}x"


def sized(count):
    return max(count // 50, 1) if QUICK in os.environ else count


def _cell(value):
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    places = 0 if isinstance(value, int) or value >= 100 else 1 if value >= 1 else 2
    return f"{value:,.{places}f}"
