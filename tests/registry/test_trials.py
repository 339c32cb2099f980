from datetime import UTC, datetime

import pytest

from penchant.model.model import Model
from penchant.model.spec import Feature, Spec
from penchant.registry.records import Wishes
from penchant.registry.releasing import change_policy, publish

CATEGORIES = ("food", "film")


@pytest.fixture
def shop(penchant):
    """Version 1 is released. 2 has a tuned threshold and a category of its own. 3 is plain."""

    def add(categories=CATEGORIES, wishes=None, **spec):
        model = Model(Spec(categories, **spec))
        return publish(penchant.registry, "shop", model, "test", wishes).version

    add(features={"zip": Feature("token")})
    add(("toys", *CATEGORIES), Wishes(thresholds={"food": 0.2}))
    add()
    penchant.add, penchant.release = add, lambda: penchant.registry.release("shop")
    return penchant


@pytest.mark.parametrize("share", ["0.1", "10%", " 10 % "])
def test_a_canary_takes_its_share_and_the_released_line_goes_on(shop, share):
    before = shop.release().arms[0]
    assert shop("canary", "shop", 2, "--share", share, "--json").json["trial"] == {
        "version": 2,
        "share": 0.1,
    }
    released, trial = shop.release().arms
    assert (released.line, released.share, trial.share) == (before.line, 0.9, 0.1)
    states = [one["state"] for one in shop("versions", "shop", "--json").json["versions"]]
    assert states == ["released", "canary", ""]


def test_one_line_goes_from_shadow_to_canary_to_released(shop):
    lines = set()
    for command in (["canary", "--shadow"], ["canary", "--share", "0.5"], ["promote"]):
        outcome = shop(command[0], "shop", 2, *command[1:])
        lines.add(shop.release().arms[-1].line)
    assert len(lines) == 1
    assert [(arm.version, arm.share) for arm in shop.release().arms] == [(2, 1)]
    assert "with what it learned" in outcome.out


@pytest.mark.parametrize("undo", [["canary", "shop", "--stop"], ["rollback", "shop"]])
def test_withdrawing_a_canary_costs_the_released_line_nothing(shop, undo):
    shop("promote", "shop", 3)
    before = shop.release()
    shop("canary", "shop", 2, "--share", "0.5")
    withdrawn = shop.release().trial
    assert "Ended the trial" in shop(*undo).out
    assert shop.release().arms == before.arms
    shop("canary", "shop", 2, "--shadow")
    assert shop.release().trial.line == withdrawn.line
    shop("rollback", "shop")  # A shadow serves nobody, so this means the released version.
    assert [arm.version for arm in shop.release().arms] == [1]


def test_a_promoted_canary_can_be_rolled_back(shop):
    change_policy(shop.registry, "shop", {"thresholds": {"food": 0.7}})
    shop("canary", "shop", 2, "--share", "0.5")
    shop("promote", "shop", 2)
    shop("rollback", "shop")
    assert [(arm.version, arm.share) for arm in shop.release().arms] == [(1, 1)]
    assert shop.release().policy.thresholds == {"food": 0.7}


def test_rolling_back_to_a_time_never_takes_the_trials_line(shop):
    moment = datetime.now(UTC).isoformat()
    shop("canary", "shop", 1, "--shadow")
    lines = {arm.line for arm in shop.release().arms}
    shop("rollback", "shop", "--to", moment)
    (arm,) = shop.release().arms
    assert arm.line not in lines


def test_a_canary_decides_as_it_will_once_promoted(shop):
    shop("canary", "shop", 2, "--share", "0.5")
    release = change_policy(shop.registry, "shop", {"thresholds": {"food": 0.7, "film": 0.6}})
    released, trial = (release.policy_of(arm.line) for arm in release.arms)
    assert released.thresholds == {"food": 0.7, "film": 0.6}
    assert trial.thresholds == {"food": 0.2, "film": 0.6}
    shop("promote", "shop", 2)
    assert shop.release().policy == trial


def test_a_category_added_during_a_trial_survives_its_promotion(shop):
    shop("canary", "shop", 2, "--share", "0.5")
    arms = shop.release().arms
    shop("alter", "shop", "--add-category", "books", "--add-category", "toys")
    assert shop.release().arms == arms
    shop("promote", "shop", 2)
    assert shop.registry.load("shop", Model).model.categories == ("toys", *CATEGORIES, "books")


@pytest.mark.parametrize(
    ("version", "as_shadow", "reason"),
    [
        ({"categories": ("food",)}, True, "lacks the category 'film'"),
        ({"features": {"zip": Feature("number")}}, True, "takes 'zip' as a number"),
        ({"categories": ("toys",)}, False, "no category in common"),
        ({"softmax": True}, False, "softmax"),
    ],
)
def test_a_version_that_would_fail_callers_is_refused(shop, version, as_shadow, reason):
    number = shop.add(**version)
    assert reason in shop("canary", "shop", number, "--share", "0.1").err
    assert shop.release().number == 1
    assert (shop("canary", "shop", number, "--shadow").code == 0) == as_shadow


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("shop 2", "give one of"),
        ("shop 2 --shadow --stop", "give one of"),
        ("shop --shadow", "name the version"),
        ("shop 2 --share 10", "0.1 or 10%"),
        ("shop 2 --share nan", "0.1 or 10%"),
        ("shop 2 --share 100%", "promote"),
        ("shop 9 --shadow", "no version 9"),
        ("shoe 2 --shadow", "did you mean 'shop'"),
        ("shop --stop", "no canary or shadow"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(shop, arguments, reason):
    outcome = shop("canary", *arguments.split())
    assert outcome.code
    assert reason in outcome.err
    assert shop.release().number == 1
