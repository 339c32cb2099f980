"""A line that ends can be resumed as it was last served, whatever the learner was doing."""

from functools import partial

import pytest

from penchant.errors import Invalid, RegistryUnavailable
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
    for bring_back in (releasing.promote, partial(trials.start_trial, share=0.5)):
        with pytest.raises(Invalid, match=r"empty model.*release 3 rolled back.*--fresh"):
            bring_back(shop.registry, "shop", 2)
    trials.start_trial(shop.registry, "shop", 2, 0.5, fresh=True)
    assert set(served(shop, arm=1).values()) == {0.5}


def test_undoing_a_rollback_to_a_time_gives_a_later_version_back(shop, learner_of):
    learner, moment = learner_of(shop), records.now()
    trials.start_trial(shop.registry, "shop", add_version(shop), 0.5)
    learned = taught(shop, learner, arm=1)
    releasing.rollback_to(shop.registry, "shop", moment)
    follow(shop, learner)
    releasing.rollback(shop.registry, "shop")
    releasing.promote(shop.registry, "shop", 2)
    assert served(shop) == learned


@pytest.mark.parametrize("way_back", ["promote", "promote a month later", "canary", "rollbacks"])
@pytest.mark.parametrize("meanwhile", ["shadow", "shadow that ended", "released", "fresh"])
def test_a_version_goes_on_from_the_time_that_was_rolled_back_to(
    shop, learner_of, pass_time, meanwhile, way_back
):
    registry, learner = shop.registry, learner_of(shop)
    good = taught(shop, learner)
    promote_another(shop)
    taught(shop, learner)
    shop.checkpoint(learner)
    if meanwhile.startswith("shadow"):
        trials.start_trial(registry, "shop", 1, 0)
    moment = records.now()
    if not meanwhile.startswith("shadow"):
        releasing.promote(registry, "shop", 1, fresh=meanwhile == "fresh")
    taught(shop, learner)
    if meanwhile == "shadow that ended":
        trials.stop_trial(registry, "shop")
    releasing.rollback_to(registry, "shop", moment)
    follow(shop, learner)

    if way_back == "promote a month later":
        pass_time(days=30)
        shop.checkpoint(learner)
    if way_back == "canary":
        trials.start_trial(registry, "shop", 1, 0.5)
    elif way_back == "rollbacks":
        while registry.release("shop").previous:
            releasing.rollback(registry, "shop")
    else:
        releasing.promote(registry, "shop", 1)
    assert (registry.release("shop").arms[-1].version, served(shop, -1)) == (1, good)
    learned = taught(shop, learner, -1)
    assert learned == served(shop, -1) != good
    shop.expire_lease(learner)  # The next learner finds the line ended, and has to store it.
    promote_another(shop)
    follow(shop, learner_of(shop))
    releasing.promote(registry, "shop", 1)
    assert (served(shop), shop.head().progress.resets) == (learned, 0)


def test_a_trial_of_the_released_version_does_not_stand_in_for_what_it_learned(shop, learner_of):
    learner = learner_of(shop)
    learned = taught(shop, learner)
    shop.checkpoint(learner)
    with pytest.raises(Invalid, match="empty model"):
        trials.start_trial(shop.registry, "shop", 1, 0)
    trials.start_trial(shop.registry, "shop", 1, 0, fresh=True)
    promote_another(shop)
    releasing.promote(shop.registry, "shop", 1)
    assert served(shop) == learned


def test_a_rollback_says_that_feedback_waits_and_a_second_one_undoes_it(
    any_shop, learner_of, penchant
):
    shop, learner, url = any_shop, learner_of(any_shop), any_shop.settings.redis_url
    good = taught(shop, learner)
    shop.checkpoint(learner)
    releasing.change_policy(shop.registry, "shop", {"learn": False})
    follow(shop, learner)
    unaided = ["rollback", "shop", "--to", records.now().isoformat()]
    command = [*unaided, *["--redis-url", url] * bool(url)]
    assert "will be learned" not in penchant(*command, "--dry-run").out
    shop.send_events(30)
    assert penchant(*command, "--dry-run", "--json").json["unlearned_since"]
    if url:
        assert "PENCHANT_REDIS_URL is not set" in penchant(*unaided, "--dry-run").out
    for flags in (["--dry-run"], []):
        said = penchant(*command, *flags).out
        assert "has waited in the log since" in said
        assert "once learning resumes" in said

    releasing.change_policy(shop.registry, "shop", {"learn": True})
    step_until(shop.is_drained, learner)
    assert served(shop) != good
    assert "will be learned" not in penchant(*command).out
    follow(shop, learner)
    assert served(shop) == good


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
