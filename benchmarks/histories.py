"""The training tables that benchmarks share, made by `penchant history` from public logs."""

from pathlib import Path

from benchmarks.processes import penchant
from examples.complete_journey import HISTORY, purchases


def complete_journey(folder: Path, *flags) -> Path:
    purchases().write_parquet(folder / "events.parquet")
    penchant(folder, *HISTORY.split(), *flags, "--out", "grocer.parquet")
    return folder / "grocer.parquet"


def tmall(folder: Path, log: Path) -> Path:
    """Clicks, favourites, carts and purchases of the 18 busiest brands; a purchase is the label."""
    columns = "--user user_id --time visit_datetime --category brand_id --action type --target 1"
    penchant(folder, "history", log.resolve(), *columns.split(), "--out", "tmall.parquet")
    return folder / "tmall.parquet"
