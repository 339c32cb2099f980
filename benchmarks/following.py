"""What updates and releases cost a scorer, and their delay.

With two cores, the learner and Redis share the second with wrk. They get only the time that it
leaves, but still slow it. So the scorer is also measured beside a learner that it does not follow.
"""

import contextlib
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import redis
from msgspec.structs import replace

from benchmarks.learner import labelled_events
from benchmarks.load import alternately, load, penchant_scorer
from benchmarks.processes import LOAD_CORE, on_core
from benchmarks.standard import NAME, SHAPES, Shape
from benchmarks.tables import Table, ratio, run_tables, sized
from penchant.log import open_backend
from penchant.log.interface import END, START
from penchant.online.replica import head_of
from penchant.registry.registry import Registry
from penchant.registry.releasing import new_arm, publish
from penchant.settings import Settings
from tests.servers import Service, adopting, wait_for

_RELEASE_SECONDS = 4
_FOLLOWING_SECONDS = 8  # One run, so that every update falls within it.


def beside_a_learner(folder, title, shape):
    fill = labelled_events(shape.labelled(100_000, 0.03), 100, with_ids=False)
    with penchant_scorer(folder, shape) as (scorer, url):
        target, redis_url = (
            (f"{url}/predict", shape.requests(1000)),
            scorer.env["PENCHANT_REDIS_URL"],
        )
        (quiet,) = alternately(target)
        publish(Registry(folder / "elsewhere"), "other", shape.model(), "benchmark")
        with _full_speed_learner(folder / "elsewhere", "other", redis_url, fill):
            beside = load(*target, _FOLLOWING_SECONDS)
        with _full_speed_learner(folder / "registry", NAME, redis_url, fill):
            before, began = wait_for(lambda: _examples(scorer)), time.perf_counter()
            busy = load(*target, _FOLLOWING_SECONDS)
            rate = (_examples(scorer) - before) / (time.perf_counter() - began)
    yield (
        title,
        rate,
        quiet.p99,
        beside.p99,
        busy.p99,
        ratio(busy.p99, quiet.p99),
        ratio(busy.p99, beside.p99),
    )


@contextlib.contextmanager
def _full_speed_learner(registry, name, redis_url, fill):
    log = open_backend(Settings(registry=str(registry), redis_url=redis_url)).log(name)
    for _ in range(25):
        fill(log, None)
    with adopting() as adopt:
        with on_core(LOAD_CORE):
            learner = adopt(Service(registry, "learn", env={"PENCHANT_REDIS_URL": redis_url}))
        wait_for(lambda: head_of(log.survey()).progress.feedback != START, 180)
        for process in (learner.child.pid, redis.from_url(redis_url).info()["process_id"]):
            for thread in psutil.Process(process).threads():
                os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))
        yield
        survey = log.survey()
        assert head_of(survey).progress.feedback < survey.extents["feedback"].last, "it ran out"
    log.trim("feedback", END)


def freshness(folder, title, shape):
    with penchant_scorer(folder, shape) as (scorer, _), adopting() as adopt:
        adopt(_learner_for(scorer))
        wait_for(lambda: scorer.status(NAME)["learning"]["state"] == "learning", 180)
        delays = []
        for sent, features in enumerate(shape.features(30), start=1):
            began = time.perf_counter()
            scorer.call(NAME, "feedback", {"features": features, "labels": {"c0": 1}})
            wait_for(lambda sent=sent: _examples(scorer) == sent)
            delays.append(time.perf_counter() - began)
    yield title, statistics.median(delays), max(delays)


def _learner_for(scorer):
    with on_core(LOAD_CORE):
        return Service(scorer.env["PENCHANT_REGISTRY"], "learn", env=scorer.env)


def _examples(scorer):
    return scorer.status(NAME)["learning"]["examples"]


def through_a_release(folder, title, shape):
    """The medians of three releases, each set against a quiet run just before it."""
    requests, registry, runs = shape.requests(1000), Registry(folder / "registry"), []
    with penchant_scorer(folder, shape) as (scorer, url), ThreadPoolExecutor(1) as thread:

        def release():
            """Its record alone: `promote` would read the weights first, on wrk's core."""
            time.sleep(1)  # Until wrk is under way.
            made = registry.amend(NAME, "", lambda now: replace(now, arms=(new_arm(now, 1),)))
            began = time.perf_counter()
            wait_for(lambda: scorer.status(NAME)["release"] == made.number)
            return time.perf_counter() - began

        for _ in range(sized(3)):
            quiet = load(f"{url}/predict", requests, _RELEASE_SECONDS)
            with on_core(LOAD_CORE):
                delay = thread.submit(release)
            busy = load(f"{url}/predict", requests, _RELEASE_SECONDS)
            runs.append((delay.result(), quiet.p99, busy.p99))
    delay, quiet, busy = map(statistics.median, zip(*runs, strict=True))
    yield title, delay, quiet, busy, ratio(busy, quiet)


TABLES = [
    Table(
        "freshness",
        "shape | a labelled event is served after, s | at worst, of 30",
        freshness,
        {"standard": Shape()},
    ),
    Table(
        "updates",
        "shape | events/s reaching the scorer | quiet p99, ms | beside another model's learner"
        " | following | ÷ quiet | ÷ beside",
        beside_a_learner,
        {title: SHAPES[title] for title in ("standard", "10 million weights")},
    ),
    Table(
        "release",
        "shape | served after, s | quiet p99, ms | p99 meanwhile | ratio",
        through_a_release,
        {"10 million weights": SHAPES["10 million weights"]},
    ),
]

if __name__ == "__main__":
    run_tables(TABLES)
