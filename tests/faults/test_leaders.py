"""Learners that die, freeze or cannot tell whether they committed."""

import contextlib
import itertools
import random
import threading
from datetime import timedelta

import pytest

from penchant.errors import Conflict, LogUnavailable, RegistryUnavailable
from penchant.online import leadership
from penchant.online.crew import Crew
from penchant.online.learner import Learner
from penchant.online.learners import learn_until_signalled
from penchant.registry import releasing
from penchant.registry.records import now
from tests.faults.shop import Shop, assert_same_model, step_until
from tests.servers import wait_for


class Killed(BaseException):
    """Nothing catches it, so the learner tidies nothing up."""


class Tripwire:
    """A real log that calls `trip` just before and just after each of its calls."""

    def __init__(self, log, trip):
        self._log, self._trip = log, trip

    def __getattr__(self, method):
        def call(*arguments):
            self._trip(f"before {method}")
            result = getattr(self._log, method)(*arguments)
            self._trip(f"after {method}")
            return result

        return call


def wired_learner(shop, trip):
    return Learner(shop.name, shop.registry, Tripwire(shop.log, trip), shop.settings)


def add_traffic(shop, turn):
    shop.show(*(f"i{turn}-{n}" for n in range(6)), f"i{turn - 1}-5")
    shop.send(
        {"id": f"i{turn}-0", "clicked": ["food"]}, {"id": f"i{turn + 1}-1", "clicked": ["toys"]}
    )
    shop.send(*shop.send_events(8)[:2])


def test_death_at_any_call_leaves_the_weights_of_an_undisturbed_run(
    any_shop, learner_of, monkeypatch
):
    shop, deaths = any_shop, set()
    monkeypatch.setattr("penchant.online.commits.PART_BYTES", 256)
    monkeypatch.setattr("penchant.online.leadership._BYTES_PER_CALL", 1024)  # Several a commit.
    for lifetime in range(70):
        calls = itertools.count()

        def trip(moment, calls=calls, lifetime=lifetime):
            if next(calls) == lifetime:
                deaths.add(moment)
                raise Killed

        add_traffic(shop, lifetime)
        learner = wired_learner(shop, trip)
        with contextlib.suppress(Killed):
            for _ in range(1000):
                learner.step()
                if lifetime % 7 == 0:
                    shop.checkpoint(learner)
        learner.checkpointer.close()
        shop.expire_lease(learner)
    assert {"before commit", "after commit", "after trim", "after lease"} <= deaths
    step_until(shop.is_drained, learner_of(shop))
    stored = shop.assert_undisturbed()
    assert (shop.counts()["event.learned"], shop.counts()["event.duplicate"]) == (70 * 8, 70 * 2)
    assert shop.counts()["click.learned"] > 0
    assert (stored.progress.resets, stored.progress.lost_entries) == (0, 0)


def test_calls_that_fail_with_or_without_effect_repeat_nothing(any_shop):
    shop, chance, failures = any_shop, random.Random(0), []

    def trip(moment):
        if chance.random() < (0.15 if "commit" in moment else 0.01):
            failures.append(moment)
            raise LogUnavailable("timed out")

    learner = wired_learner(shop, trip)
    for turn in range(30):
        add_traffic(shop, turn)
        step_until(lambda sent=8 * (turn + 1): shop.counts().get("event.learned") == sent, learner)
    learner.checkpointer.close()
    assert {"before commit", "after commit"} <= set(failures)
    progress = shop.assert_undisturbed().progress
    assert (progress.resets, progress.lost_entries) == (0, 0)


@pytest.mark.parametrize("successor_leaves", [False, True])
def test_a_leader_frozen_past_its_lease_is_refused(any_shop, learner_of, successor_leaves):
    shop, standby, armed = any_shop, learner_of(any_shop), []

    def freeze(moment):
        if moment == "before commit" and armed:
            armed.clear()
            shop.expire_lease(leader)
            shop.learn(standby, 5)
            if successor_leaves:
                standby.close()

    leader = wired_learner(shop, freeze)
    shop.learn(leader, 10)
    shop.send_events(10)
    armed.append(True)
    with pytest.raises(Conflict):
        wait_for(lambda: leader.step() and False)
    shop.send_events(5)
    step_until(shop.is_drained, leader, *[standby][successor_leaves:])
    leader.checkpointer.close()
    assert shop.counts() == {"event.learned": 30}
    assert shop.assert_undisturbed().progress.resets == 0


def test_a_batch_that_outlasts_the_lease_still_counts(shop, monkeypatch):
    monkeypatch.setattr(leadership, "LEASE_SECONDS", 1.2)
    slow = []

    def dawdle(moment):
        if moment == "after read" and slow:
            slow.clear()
            wait_for(lambda: not shop.log.survey().leased)

    learner = wired_learner(shop, dawdle)
    shop.learn(learner, 1)
    shop.send_events(1)
    slow.append(True)
    wait_for(lambda: learner.step() or shop.is_drained())  # A refusal would be raised here.
    learner.close()
    assert not slow
    assert shop.counts() == {"event.learned": 2}


def test_a_leader_that_is_stopped_cuts_its_batch_short(shop, learner_of, monkeypatch):
    monkeypatch.setattr(leadership, "_BATCH_SECONDS", 3600)
    stop, learner = threading.Event(), learner_of(shop)
    shop.learn(learner, 1)
    shop.send_events(1000)
    learner.leadership.archiver.observe = lambda *_: stop.set()  # After the first page.
    learner.run(stop)
    assert 1 < shop.counts()["event.learned"] < 1001
    assert not shop.log.survey().leased
    step_until(shop.is_drained, learner_of(shop))
    assert shop.counts() == {"event.learned": 1001}
    shop.assert_undisturbed()


def test_a_leader_that_cannot_recover_makes_way(shop, learner_of, monkeypatch):
    cut = []

    def trip(moment):
        if cut:
            raise cut.pop()

    def unreachable(*_):
        raise RegistryUnavailable("the bucket does not answer")

    apart = Shop(shop.folder, shop.settings.redis_url)
    leader = wired_learner(apart, trip)
    shop.learn(leader, 3)
    monkeypatch.setattr(apart.registry.store, "read", unreachable)
    cut.append(LogUnavailable("cut"))
    shop.send_events(3)
    step_until(shop.is_drained, leader, learner_of(shop))
    leader.close()
    assert "the bucket does not answer" in leader.problems()


def test_a_release_drops_no_waiting_click(shop, learner_of):
    learner = learner_of(shop)
    releasing.alter(shop.registry, "shop", [], window=3600)
    shop.show("waits")
    shop.send({"id": "waits", "clicked": ["film"]})
    step_until(lambda: shop.head().progress.feedback > (0, 0), learner)
    line = releasing.promote(shop.registry, "shop", 1, fresh=True).arms[0].line
    step_until(lambda: line in shop.head().lines, learner)
    learner.close()
    releasing.alter(shop.registry, "shop", [], window=2)
    step_until(shop.is_drained, learner_of(shop))
    assert shop.counts() == {"click.learned": 1, "impression.learned": 1}


def test_feedback_that_follows_a_release_is_learned_under_it(shop, learner_of):
    learner = learner_of(shop)
    shop.learn(learner, 1)
    learner._release_polls.seconds = 3600  # So only the feedback itself can prompt a look.
    releasing.alter(shop.registry, "shop", ["books"], window=None)
    shop.send({"features": {"city": "Lima"}, "labels": {"books": 1}})
    step_until(shop.is_drained, learner)
    assert shop.counts() == {"event.learned": 2}
    line = releasing.promote(shop.registry, "shop", 1, fresh=True).arms[0].line
    shop.learn(learner, 3)
    assert shop.head().lines[line].counts == {"event.learned": 3}
    assert shop.head().progress.lost_entries == 0


def test_a_stale_leader_does_not_thin_its_successors_checkpoints(shop, learner_of):
    learner, old_line = learner_of(shop), shop.registry.release("shop").arms[0].line
    line = releasing.promote(shop.registry, "shop", 1, fresh=True).arms[0].line
    for _ in range(3):
        shop.learn(learner, 1)
        shop.checkpoint(learner)
    checkpoints = shop.registry.checkpoints("shop")
    newest = checkpoints.of_line(line)[-2:]
    checkpoints.thin([old_line], now() + timedelta(days=30))
    assert checkpoints.of_line(line) == newest


def test_what_a_killed_writer_left_is_swept_and_strange_files_are_ignored(shop, learner_of):
    learner = learner_of(shop)
    shop.learn(learner, 5)
    shop.checkpoint(learner)
    root = shop.folder / "shop" / "checkpoints"
    line = next(root.iterdir())
    left = [
        line / f"00000000000{n}-20200101T000000.000000Z" / name
        for n, name in enumerate(["ab.safetensors#1", "ab.safetensors"])
    ]
    for path in (*left, root / ".DS_Store", line / "copy" / "model.json"):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"half")
    shop.registry.checkpoints("shop").thin([line.name], now() + timedelta(hours=2))
    assert not any(path.parent.exists() for path in left)
    assert_same_model(shop.stored().lines[0].model, learner.leadership.fold.lines[0].model)


@pytest.mark.parametrize("damaged", [1, 2])
def test_damaged_checkpoints_are_passed_over(shop, learner_of, damaged):
    learner = learner_of(shop)
    learner.checkpointer.due = lambda _: False
    for _ in range(2):
        shop.learn(learner, 50)
        shop.checkpoint(learner)
    for path in sorted(shop.folder.glob("shop/checkpoints/*/*/*.safetensors"))[-damaged:]:
        path.write_bytes(path.read_bytes()[:100])
    served = shop.stored().lines[0]
    if damaged == 1:
        assert_same_model(served.model, learner.leadership.fold.lines[0].model)
    shop.expire_lease(learner)
    shop.learn(successor := learner_of(shop), 1)
    complete = shop.counts() == {"event.learned": 101}
    assert complete or (damaged == 2 and shop.head().progress.resets == 1)
    assert_same_model(shop.stored().lines[0].model, successor.leadership.fold.lines[0].model)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_learning_process_ends_when_one_of_its_threads_has(shop, monkeypatch):
    class Dying:
        def run(self, stop: threading.Event):
            raise MemoryError

    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    with pytest.raises(Exception, match="a background thread has died"):
        learn_until_signalled(Crew(shop.registry, lambda name: Dying()))
