"""Upgrades a running deployment from the last release, a process at a time, under traffic.

It needs that commit in the clone, so only a run that names this file collects it.
"""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from scipy.special import logit

from tests.faults.callers import Caller
from tests.faults.shop import CATEGORIES
from tests.servers import RedisServer, Service, wait_for

pytestmark = pytest.mark.timeout(600)

PROJECT = Path(__file__).parents[2]
SCORER = ("serve", "--no-learner")
# The processes of a deployment. The last one learns.
DEPLOYMENTS = {"redis": [SCORER, SCORER, ("learn",)], "sqlite": [SCORER, ("serve",)]}
TAUGHT = {"Quito": 1, "Accra": 0}  # No later traffic comes from these cities.
LESSONS = 200
# A caller rests 50 ms after each event, so impressions of this many turns outlast the window.
WINDOW, TURNS = "2s", 45
COMPILE = "from penchant.online import warmup; warmup.warm_scoring(); warmup.warm_learning()"


def run_python(env, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | env, text=True)


@pytest.fixture(scope="module")
def released(pytestconfig):
    """The environment in which `python -m penchant` is the release. Its kernels stay cached."""
    commit = os.environ["RELEASED"]
    folder = pytestconfig.cache.mkdir(f"released-{commit}")
    archive = subprocess.check_output(["git", "archive", commit, "service"], cwd=PROJECT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    env = {"PYTHONPATH": str(folder / "service")}
    assert str(folder) in run_python(env, "-c", "import penchant; print(penchant.__file__)")
    run_python(env, "-c", COMPILE)  # Once, and not in each process of a deployment at a time.
    return env


def outcomes(scorer):
    return {name: n for name, n in scorer.status("shop")["learning"]["outcomes"].items() if n}


def taught_effect(scorer):
    """The gap in logits between the two cities, which other traffic leaves alone."""
    replies = scorer.call("shop", "predict", [{"features": {"city": city}} for city in TAUGHT])
    liked, disliked = (logit(reply["probabilities"]["film"]) for reply in replies)
    return liked - disliked


def teach(scorers):
    lessons = [
        {"features": {"city": city}, "labels": {"film": label}} for city, label in TAUGHT.items()
    ]
    scorers[0].call("shop", "feedback", lessons * (LESSONS // len(lessons)))
    wait_for(lambda: all(outcomes(one) == {"event.learned": LESSONS} for one in scorers))
    return taught_effect(scorers[0])


def let_traffic_flow(callers):
    """Until each caller has had more than a window's worth of feedback acknowledged."""
    goals = {caller: len(caller.labelled) + TURNS for caller in callers}
    wait_for(lambda: all(one.failures or len(one.labelled) >= goals[one] for one in callers))
    assert [caller.failures for caller in callers] == [[]] * len(callers)


def check_counted_once(scorer, callers):
    expected = {
        "impression": sum(len(caller.shown) for caller in callers),
        "click": sum(len(caller.clicked) for caller in callers),
        "event": sum(len(caller.labelled) for caller in callers) + LESSONS,
    }
    learned = {f"{kind}.learned": count for kind, count in expected.items()}
    try:
        wait_for(lambda: sum(outcomes(scorer).values()) >= sum(learned.values()))
    finally:
        assert outcomes(scorer) == learned
    wait_for(lambda: not scorer.status("shop")["problems"])
    learning = scorer.status("shop")["learning"]
    assert (learning["state"], learning["lost"], learning["log_resets"]) == ("learning", 0, 0)


@pytest.mark.parametrize("first", ["scorers", "learners"])
@pytest.mark.parametrize("log", DEPLOYMENTS)
def test_a_rolling_upgrade_loses_nothing(released, tmp_path, running, log, first):
    registry, roles = tmp_path / "registry", DEPLOYMENTS[log]
    env = {"PENCHANT_REGISTRY": str(registry)}
    if log == "redis":
        env["PENCHANT_REDIS_URL"] = running(RedisServer(tmp_path / "redis")).url
    create = ["create", "shop", "--categories", ",".join(CATEGORIES), "--window", WINDOW]
    run_python(env | released, "-m", "penchant", *create)
    processes = [running(Service(registry, *role, env=env | released)) for role in roles]
    scorers = [process.wait_until() for process in processes][:2]
    effect = teach(scorers)
    assert effect > 2
    callers = [running(Caller(f"caller{n}", scorer)) for n, scorer in enumerate(scorers)]
    let_traffic_flow(callers)

    steps = list(zip(roles, processes, strict=True))
    for role, old in steps if first == "scorers" else reversed(steps):
        new = running(Service(registry, *role, env=env)).wait_until()
        for caller in callers:
            caller.scorer = new if caller.scorer is old else caller.scorer
        assert old.stop() == 0, old.said()
        let_traffic_flow(callers)
        assert [taught_effect(one.scorer) for one in callers] == pytest.approx([effect] * 2)

    for caller in callers:
        caller.stop()
    for caller in callers:
        assert (caller.failures, caller.refusals) == ([], 0)
        check_counted_once(caller.scorer, callers)
        assert taught_effect(caller.scorer) == pytest.approx(effect)
