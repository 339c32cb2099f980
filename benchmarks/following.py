"""What updates and releases cost a scorer, and their delay.

The scorer and wrk leave no core for a learner at full speed. So one runs first, alone, and its
commits are then sent again at the same pace.
"""

import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from benchmarks.learner import examples_in, labelled_events
from benchmarks.load import load, penchant_scorer
from benchmarks.processes import LOAD_CORE, on_core
from benchmarks.standard import NAME, SHAPES, Shape
from benchmarks.tables import Table, ratio, run_tables, sized
from penchant.log import open_backend
from penchant.online.learner import Learner
from penchant.online.warmup import warm_learning
from penchant.registry.registry import Registry
from penchant.registry.releasing import new_arm
from penchant.settings import Settings
from tests.servers import RedisServer, Service, adopting, wait_for

_RELEASE_SECONDS = 5
_FOLLOWING_SECONDS = 15  # In a quick run too: a busy scorer takes seconds over a large commit.


def behind_a_learner(folder, title, shape):
    requests, seconds = shape.requests(1000), _FOLLOWING_SECONDS
    with penchant_scorer(folder, shape) as (scorer, url), ThreadPoolExecutor(1) as thread:
        shutil.copytree(folder / "registry", folder / "copy")
        commits, learned = _commits_at_full_speed(folder / "copy", shape, seconds)
        quiet = load(f"{url}/predict", requests, seconds)
        with on_core(LOAD_CORE):
            sent = thread.submit(_send, commits, _log_at(scorer.env["PENCHANT_REDIS_URL"]))
        busy = load(f"{url}/predict", requests, seconds)
        followed = _examples(scorer)
        sent.result()
        assert followed, "no update reached the scorer while it was measured"
        wait_for(lambda: _examples(scorer) == learned)
    rate = learned / commits[-1][0]
    yield title, rate, followed / seconds, quiet.p99, busy.p99, ratio(busy.p99, quiet.p99)


def _log_at(url):
    return open_backend(Settings(registry="", redis_url=url)).log(NAME)


def _commits_at_full_speed(registry, shape, seconds):
    """A real learner's commits, each with its time, and the number of events in them."""
    fill, commits = labelled_events(shape.labelled(100_000, 0.03), 100, with_ids=False), []
    with adopting() as adopt:
        log = _log_at(adopt(RedisServer(registry.parent / "copy's redis")).url)
        for _ in range(3 * seconds):
            fill(log, None)

        def commit(token, *arguments, really=log.commit):
            commits.append((time.perf_counter() - began, arguments))
            return really(token, *arguments)

        warm_learning()
        learner = Learner(NAME, Registry(registry), log, Settings(registry=str(registry)))
        log.commit, began = commit, time.perf_counter()
        while time.perf_counter() - began < seconds:
            assert learner.step(), "it ran out of events"
        learner.close()
        return commits, examples_in(log)


def _send(commits, log):
    began = time.perf_counter()
    log.lease("recording", 600)
    for moment, arguments in commits:
        time.sleep(max(began + moment - time.perf_counter(), 0))
        log.commit("recording", *arguments)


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
        "shape | the learner's events/s | reaching the scorer | quiet p99, ms | following | ratio",
        behind_a_learner,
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
