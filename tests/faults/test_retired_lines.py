"""A line that ends can be resumed as it was last served, whatever the learner was doing."""

import pytest

from penchant.errors import RegistryUnavailable
from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.online.mirror import Mirror
from penchant.registry import records, releasing, trials
from penchant.registry.checkpoints import Checkpoints
from tests.faults.shop import CATEGORIES, probe, step_until

pytest_plugins = ["tests.clock"]


@pytest.fixture(autouse=True)
def no_regular_checkpoints(monkeypatch):
    """So that only the end of a line can have stored it."""
    monkeypatch.setattr("penchant.online.checkpointing.Checkpointer.due", lambda *_: False)


def add_version(shop):
    return shop.registry.add_version("shop", Model(Spec(CATEGORIES)), "test")


def promote_another(shop):
    return releasing.promote(shop.registry, "shop", add_version(shop))


def follow(shop, learner):
    release = shop.registry.release("shop")
    step_until(lambda: learner.leadership and learner.leadership.fold.release == release, learner)


def served(shop, arm=0):
    """By a scorer that starts now."""
    own = shop.registry.release("shop").arms[arm]
    mirror = Mirror(shop.registry, "shop", own, shop.log, shop.log.survey())
    assert mirror.loaded_whole
    return probe(mirror.front.model)


def taught(shop, learner, arm=0):
    follow(shop, learner)
    shop.learn(learner, 30)
    expected = probe(learner.leadership.fold.lines[arm].model)
    assert expected["film"] != 0.5
    return expected


@pytest.mark.parametrize("learner_was", ["following", "lagging", "killed", "killed and replaced"])
def test_a_rollback_serves_what_was_served_before_the_promotion(any_shop, learner_of, learner_was):
    shop, learner = any_shop, learner_of(any_shop)
    before = taught(shop, learner)
    if learner_was.startswith("killed"):
        shop.expire_lease(learner)
        learner = learner_of(shop)
    promote_another(shop)
    if learner_was in ("following", "killed and replaced"):
        assert taught(shop, learner) != before
        for _ in range(2):
            shop.checkpoint(learner)
        shop.log.trim("updates", learner.checkpointer.needless)

    releasing.rollback(shop.registry, "shop")
    assert served(shop) == before
    follow(shop, learner)
    assert probe(learner.leadership.fold.lines[0].model) == served(shop) == before
    assert taught(shop, learner) == served(shop) != before
    assert (shop.counts(), shop.head().progress.resets) == ({"event.learned": 60}, 0)


@pytest.mark.parametrize("was_checkpointed", [False, True])
def test_a_line_that_was_idle_before_it_ended_is_resumed_whole(shop, learner_of, was_checkpointed):
    learner = learner_of(shop)
    follow(shop, learner)
    if was_checkpointed:
        taught(shop, learner)
        shop.checkpoint(learner)
    releasing.change_policy(shop.registry, "shop", {"top_k": 1})  # A commit that learns nothing.
    follow(shop, learner)
    promote_another(shop)
    follow(shop, learner)
    releasing.rollback(shop.registry, "shop")
    assert taught(shop, learner) == served(shop)


def test_rollbacks_go_further_back_a_month_later(shop, learner_of, pass_time):
    learner, states = learner_of(shop), []
    for _ in range(3):
        states.append(taught(shop, learner))
        promote_another(shop)
    follow(shop, learner)
    pass_time(days=30)
    for expected in reversed(states):
        taught(shop, learner)
        shop.checkpoint(learner)
        releasing.rollback(shop.registry, "shop")
        assert served(shop) == expected


def test_a_rollback_to_just_before_a_promotion_finds_the_state_stored_after_it(shop, learner_of):
    learner = learner_of(shop)
    before, moment = taught(shop, learner), records.now()
    promote_another(shop)
    follow(shop, learner)
    releasing.rollback_to(shop.registry, "shop", moment)
    assert served(shop) == before


def test_a_version_that_comes_back_resumes_unless_it_is_to_be_fresh(shop, learner_of):
    learner = learner_of(shop)
    first = taught(shop, learner)
    promote_another(shop)
    second = taught(shop, learner)
    releasing.promote(shop.registry, "shop", 1)
    follow(shop, learner)
    assert served(shop) == first
    releasing.promote(shop.registry, "shop", 2, fresh=True)
    follow(shop, learner)
    assert set(served(shop).values()) == {0.5}
    for expected in (first, second):
        releasing.rollback(shop.registry, "shop")
        assert served(shop) == expected


@pytest.mark.parametrize(
    "end",
    [
        lambda shop: trials.stop_trial(shop.registry, "shop"),
        lambda shop: releasing.rollback(shop.registry, "shop"),
        lambda shop: trials.start_trial(shop.registry, "shop", add_version(shop), 0),
        promote_another,
    ],
    ids=["stopped", "rolled back", "replaced", "overtaken"],
)
def test_a_trial_that_ended_goes_on_with_what_it_had_learned(shop, learner_of, end):
    learner = learner_of(shop)
    trials.start_trial(shop.registry, "shop", add_version(shop), 0.5)
    learned = taught(shop, learner, arm=1)
    end(shop)
    taught(shop, learner)
    trials.start_trial(shop.registry, "shop", 2, 0.5)
    assert served(shop, arm=1) == learned


def test_a_trial_does_not_bring_back_what_a_rollback_to_a_time_undid(shop, learner_of):
    learner, moment = learner_of(shop), records.now()
    trials.start_trial(shop.registry, "shop", add_version(shop), 0.5)
    taught(shop, learner)
    releasing.rollback_to(shop.registry, "shop", moment)
    follow(shop, learner)
    trials.start_trial(shop.registry, "shop", 2, 0.5)
    assert set(served(shop, arm=1).values()) == {0.5}


def test_promoting_the_released_version_or_a_canary_twice_changes_nothing(shop, learner_of):
    learner = learner_of(shop)
    canary = trials.start_trial(shop.registry, "shop", add_version(shop), 0.5)
    learned = taught(shop, learner, arm=1)
    assert releasing.promote(shop.registry, "shop", 1) == canary
    assert trials.start_trial(shop.registry, "shop", 2, 0.5) == canary
    promoted = releasing.promote(shop.registry, "shop", 2)
    assert releasing.promote(shop.registry, "shop", 2) == promoted == shop.registry.release("shop")
    assert served(shop) == learned


def test_a_line_goes_on_until_it_can_be_stored(shop, learner_of, monkeypatch):
    def refuse(*_):
        raise RegistryUnavailable("the disk is full")

    learner = learner_of(shop)
    taught(shop, learner)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", refuse)
        promote_another(shop)
        step_until(lambda: "the disk is full" in learner.problems(), learner)
        shop.learn(learner, 5)
        last = probe(learner.leadership.fold.lines[0].model)
    shop.expire_lease(learner)
    follow(shop, learner_of(shop))
    releasing.rollback(shop.registry, "shop")
    assert served(shop) == last
