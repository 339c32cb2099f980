"""The learner beside Vowpal Wabbit, one core each.

A real `penchant learn` drains a backlog, with its commits, checkpoints and trimming.
"""

import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from benchmarks.processes import LOAD_CORE, SERVER_CORE, on_core
from benchmarks.standard import LABELS, NAME, SHAPES, Shape
from benchmarks.tables import Table, ratio, run_tables
from benchmarks.wabbit import wabbit_seconds, with_a_positive, write_wabbit_file
from penchant.log import open_backend
from penchant.model.model import Model
from penchant.model.rows import pack
from penchant.model.spec import Spec
from penchant.online.impressions import Block, Impression
from penchant.online.replica import head_of
from penchant.online.wire import seal
from penchant.registry.records import Wishes
from penchant.registry.registry import Registry
from penchant.registry.releasing import publish
from penchant.settings import Settings
from tests.servers import RedisServer, Service, adopting, wait_for

_TERMS = 40_000_000  # In all rows together, so that every shape takes several commits.
_WINDOW = 30.0


def events_per_second(folder, shape, count, fill, on_redis=True):
    """From the learner's first commit with examples to its last."""
    registry = folder / "registry"
    publish(Registry(registry), NAME, Model(Spec(shape.category_names)), "", Wishes(window=_WINDOW))
    with adopting() as adopt:
        with on_core(LOAD_CORE):
            redis = adopt(RedisServer(folder / "redis")) if on_redis else None
        url = redis and redis.url
        log = open_backend(Settings(registry=str(registry), redis_url=url)).log(NAME)
        fill(log, redis)
        with on_core(SERVER_CORE):
            adopt(Service(registry, "learn", env={"PENCHANT_REDIS_URL": url or ""}))
        with on_core(LOAD_CORE):
            first, started = wait_for(lambda: examples_in(log), 180), time.perf_counter()
            wait_for(lambda: examples_in(log) == count, 180)
        assert first < count, "one commit took all the events, so there is nothing to time"
        return (count - first) / (time.perf_counter() - started)


def examples_in(log):
    counts = [state.counts for state in head_of(log.survey()).lines.values()]
    return sum(one.get("event.learned", 0) + one.get("impression.learned", 0) for one in counts)


def labelled_events(frame, per_entry, with_ids=True):
    labels = pl.struct(LABELS.name.map(lambda name: name.removeprefix("label_")))
    ids = {"id": pl.format("e{}", pl.int_range(pl.len()))} if with_ids else {}
    events = frame.select(**ids, features=pl.struct(~LABELS), labels=labels)
    entries = events.write_ndjson().encode().splitlines()
    if per_entry > 1:
        starts = range(0, len(entries), per_entry)
        entries = [b"[%b]" % b",".join(entries[at : at + per_entry]) for at in starts]

    def fill(log, _):
        for at in range(0, len(entries), 1000):
            log.append("feedback", entries[at : at + 1000])

    return fill


def impressions_and_clicks(shape, frame):
    """As a scorer and its callers would have written them an hour ago, 500 every 20 ms."""
    labels = frame.select(LABELS).to_numpy()

    def fill(_, redis):
        served, past = np.full(shape.categories, 0.03).tobytes(), int(time.time() - 3600) * 1000
        for at in range(0, len(frame), 500):
            rows, stamp = frame.slice(at, 500).drop(LABELS).to_dicts(), past + at // 25
            own = range(at, at + len(rows))
            block = [Impression(f"e{row}", pack(rows[row - at]), served, None) for row in own]
            clicks = [
                {"id": f"e{row}", "clicked": [f"c{one}" for one in np.flatnonzero(labels[row])]}
                for row in own
                if labels[row].any()
            ]
            entries = {"impressions": seal(Block("", shape.category_names, block))}
            entries["feedback"] = msgspec.json.encode(clicks)
            for stream, data in entries.items():
                redis.client.xadd(f"penchant:{{{NAME}}}:{stream}", {"data": data}, f"{stamp}-0")

    return fill


def learning(folder, title, shape):
    terms = shape.tokens + shape.numbers + shape.list_length // 4
    count = _TERMS // max(terms, 20, shape.categories)
    count *= 3 if shape.rows > Shape().rows else 1  # Its commits lie three times as far apart.
    frame = with_a_positive(shape.labelled(count, rate=0.03))
    arguments = write_wabbit_file(frame, folder / "rows.vw")
    with on_core(SERVER_CORE):
        wabbit = count / wabbit_seconds(arguments)
    in_arrays = labelled_events(frame, 100)
    ways = {title: (in_arrays, True)}
    if shape == Shape():
        ways[f"{title}, one event an entry"] = labelled_events(frame, 1), True
        ways[f"{title}, on SQLite"] = in_arrays, False
        for share in (0.05, 0.4):
            some = shape.labelled(count, rate=1 - (1 - share) ** (1 / shape.categories))
            ways[f"{title}, as impressions, {share:.0%} clicked"] = (
                impressions_and_clicks(shape, some),
                True,
            )
    for way, (fill, on_redis) in ways.items():
        with tempfile.TemporaryDirectory() as own:
            rate = events_per_second(Path(own), shape, count, fill, on_redis)
        yield way, rate, wabbit, ratio(rate, wabbit)


TABLES = [Table("learning", "shape | events/s | Vowpal Wabbit | ratio", learning, SHAPES)]

if __name__ == "__main__":
    run_tables(TABLES)
