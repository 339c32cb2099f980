"""Run parts, each in a process of its own: python -m benchmarks [PART ...] [TABLE or CASE ...].

With no part, the usual ones run. A table's name or a case's title, such as "5 features", runs only
those rows.
"""

import argparse
import importlib
import os
import subprocess
import sys
import time

from benchmarks.tables import QUICK

USUAL = (
    *("startup", "serving", "routes", "latency", "following", "learner"),
    *("library", "clients", "commands", "files", "training"),
)
EXTRA = ("quality", "watching", "missing_clicks", "accuracy", "trees", "spark", "large", "soak")


def tables_of(part):
    return getattr(importlib.import_module(f"benchmarks.{part}"), "TABLES", ())


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"Usual parts: {', '.join(USUAL)}. Only by name: {', '.join(EXTRA)}.",
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that parts run")
    options = parser.parse_intermixed_args()
    parts = [name for name in options.names if name in USUAL + EXTRA] or USUAL
    if words := [name for name in options.names if name not in parts]:
        tables = {part: tables_of(part) for part in parts}
        known = [word for own in tables.values() for one in own for word in (one.name, *one.cases)]
        if unknown := [word for word in words if word not in known]:
            parser.error(f"nothing is named {unknown[0]!r}; try {list(dict.fromkeys(known))}")
        parts = [part for part in parts if any(table.chosen(words) for table in tables[part])]
    failed, env = [], os.environ | ({QUICK: "1"} if options.quick else {})
    for part in parts:
        print(f"\n## {part}", flush=True)
        started = time.monotonic()
        if subprocess.call([sys.executable, "-m", f"benchmarks.{part}", *words], env=env):
            failed.append(part)
        print(f"\n`{part}` took {time.monotonic() - started:.0f} s.", flush=True)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
