"""Thinning, and what a rollback to a time finds after it."""

from datetime import UTC, datetime, timedelta

import pytest

from penchant.model.model import Model, Scorer
from penchant.model.spec import Spec
from penchant.registry import folders, records, releasing, rollbacks
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.records import Manifest
from penchant.registry.registry import Registry

START = datetime(2026, 5, 1, 9, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86_400


class History:
    """A model on a clock in seconds. Each checkpoint's one weight is the time of its making."""

    def __init__(self, folder, monkeypatch, first_weight=0.0):
        self.registry, self.time, self.revision = Registry(folder), 0, 0
        self.checkpoints = self.registry.checkpoints("shop")
        monkeypatch.setattr(records, "now", lambda: START + timedelta(seconds=self.time))
        monkeypatch.setattr("os.fsync", lambda _: None)
        self.promote(first_weight)

    def model(self, weight):
        model = Model(Spec(("food",)))
        model.weights[0] = weight
        return model

    def promote(self, weight=-1.0):
        releasing.publish(self.registry, "shop", self.model(weight), "test", release=True)
        self.line, self.revision = self.registry.release("shop").arms[0].line, 0

    def learn(self, times):
        for self.time in times:
            self.revision += 1
            model = self.model(self.time)
            frozen = folders.freeze(Manifest(origin="test", spec=model.spec), model.snapshot())
            self.checkpoints.save(Checkpoint(self.line, self.revision, records.now()), *frozen)
            self.checkpoints.thin([self.line])

    def served_after_rollback_to(self, time):
        releasing.rollback_to(self.registry, "shop", START + timedelta(seconds=time))
        return self.registry.load("shop", Scorer).model.weights[0, 0]


@pytest.fixture
def history(tmp_path, monkeypatch):
    return History(tmp_path, monkeypatch)


@pytest.mark.parametrize("age", [2 * MINUTE, DAY, 30 * DAY, 400 * DAY])
@pytest.mark.parametrize(("promoted", "leeway"), [(70, 0), (60.5, 6)], ids=["quiet", "busy"])
def test_the_time_just_before_a_promotion_can_be_returned_to(history, age, promoted, leeway):
    history.learn(range(2, 62, 2))
    history.time = promoted
    history.promote()
    history.learn([promoted + age / 2, promoted + age])
    assert history.served_after_rollback_to(promoted - 3) == pytest.approx(60, abs=leeway)


@pytest.mark.parametrize("age", [2 * MINUTE, 2 * HOUR, 10 * DAY])
@pytest.mark.parametrize("is_retired", [False, True])
def test_a_young_model_returns_to_much_of_its_learning_and_nothing_later(history, age, is_retired):
    history.learn(range(2, 100, 2))
    if is_retired:
        history.promote()
    history.learn([100 + age])
    for time in (3, 11, 41, 81):
        assert time / 2 - 1 <= history.served_after_rollback_to(time) <= time


def test_a_state_that_served_for_long_is_kept_by_when_it_was_replaced(history):
    history.learn([*range(2, 22, 2), *range(40 * DAY, 40 * DAY + 10, 2), 42 * DAY])
    assert history.served_after_rollback_to(39 * DAY) == 20


def test_a_time_before_any_learning_gives_the_version(history):
    history.learn([100, 102, DAY])
    assert history.served_after_rollback_to(99) == 0


@pytest.mark.parametrize(("version", "expected"), [(0.0, 10 * HOUR), (-1.0, -1.0)])
def test_where_nothing_so_old_is_kept_the_nearest_is_taken_but_never_an_empty_model(
    tmp_path, monkeypatch, version, expected
):
    history = History(tmp_path, monkeypatch, version)
    history.learn(range(HOUR, 11 * HOUR, HOUR))
    history.promote()
    history.learn([30 * DAY])
    current, moment = history.registry.release("shop"), START + timedelta(hours=2)
    assert rollbacks.plan(history.registry, "shop", current, moment).later == (expected > 0)
    assert history.served_after_rollback_to(2 * HOUR) == expected
    assert history.served_after_rollback_to(9 * HOUR) == 10 * HOUR


def test_nightly_releases_leave_one_checkpoint_each_and_all_can_be_rolled_back(history):
    for day in range(20):
        history.learn(day * DAY + seconds for seconds in (2, HOUR, 20 * HOUR, 20 * HOUR + 9))
        history.promote()
    history.learn([40 * DAY])
    assert len(history.checkpoints.all()) == 21
    for day in reversed(range(20)):
        releasing.rollback(history.registry, "shop")
        served = history.registry.load("shop", Scorer).model.weights[0, 0]
        assert served == day * DAY + 20 * HOUR + 9


def test_a_line_that_never_ends_keeps_under_a_hundred(history):
    end = 30 * DAY
    history.learn(range(HOUR, end - DAY, 12 * HOUR))
    history.learn(range(end - DAY, end - HOUR, HOUR))
    history.learn(range(end - HOUR, end - 2 * MINUTE, 2 * MINUTE))
    history.learn(range(end - 2 * MINUTE, end, 2))
    assert len(history.checkpoints.all()) < 100
    for age, period in [(30, 2), (5 * MINUTE, 2 * MINUTE), (5 * HOUR, 2 * HOUR), (9 * DAY, DAY)]:
        assert 0 <= end - age - history.served_after_rollback_to(end - age) <= 2 * period
