"""Vowpal Wabbit learning the same rows from its own text format."""

import time

import polars as pl

from benchmarks.standard import LABELS


def with_a_positive(frame):
    """Of several categories, Vowpal Wabbit learns nothing from a row without a positive."""
    names = frame.select(LABELS).columns
    if len(names) == 1:
        return frame
    turn, lacking = pl.int_range(pl.len()) % len(names), pl.sum_horizontal(names) == 0
    return frame.with_columns(
        pl.col(name) | (lacking & (turn == at)).cast(pl.Int8) for at, name in enumerate(names)
    )


def write_wabbit_file(frame, path):
    """Returns the arguments that learn from it."""
    names = frame.select(LABELS).columns
    arguments = ["--quiet", "--loss_function", "logistic", "-d", str(path)]
    if len(names) == 1:
        label = 2 * pl.col(names[0]).cast(pl.Int8) - 1
    else:
        positives = [pl.when(pl.col(name) == 1).then(at) for at, name in enumerate(names)]
        label = pl.concat_str(positives, separator=",", ignore_nulls=True)
        arguments += ["--multilabel_oaa", str(len(names))]
    cells = [_terms(name, dtype) for name, dtype in frame.drop(LABELS).schema.items()]
    lines = frame.lazy().select(pl.concat_str(label, pl.lit("|"), *cells, separator=" "))
    lines.sink_csv(path, include_header=False, quote_style="never")
    return arguments


def wabbit_seconds(arguments):
    import vowpalwabbit  # It has no build for Python 3.15, where the rest of this file works.

    """Reading and learning, without the start of a process."""
    started = time.perf_counter()
    vowpalwabbit.Workspace(arg_list=arguments).finish()
    return time.perf_counter() - started


def _terms(name, dtype):
    if dtype == pl.List:
        return f"{name}=" + pl.col(name).list.join(f" {name}=")
    if dtype == pl.String:
        return f"{name}=" + pl.col(name).str.replace_all("[ :|]", "_")
    return f"{name}:" + pl.col(name).cast(pl.String)
