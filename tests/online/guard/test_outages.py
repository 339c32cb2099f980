"""Clicks that go missing, against a run of the same shoppers in which none does."""

import numpy as np
import pytest

from tests.online.guard.guarded import START, WINDOW, GuardedShop
from tests.simulation.traffic import CATEGORIES, Fault

EVERYTHING = "all categories"


def disturbed_and_not(start, length, *shop, kind="lost", category=None):
    disturbed, undisturbed = GuardedShop(*shop), GuardedShop(*shop)
    disturbed.fault(start, length, kind, category)
    return disturbed.run(start + length + 3), undisturbed.run(start + length + 3)


def lowest(shop, since):
    """For each category, the least of the visitors' mean probability."""
    return shop.seen(since).mean(axis=1).min(axis=0)


@pytest.mark.parametrize("length", [0.1, 0.4, 1, 10])
@pytest.mark.parametrize("delay", ["at once", "spread"])
@pytest.mark.parametrize("start", [2.1, 5.1], ids=["young", "settled"])
def test_no_probability_falls_by_a_quarter_while_all_clicks_are_lost(start, delay, length):
    shop, undisturbed = disturbed_and_not(start, length, 0, 0.2, 400, delay)
    assert shop.traffic.disturbed >= 30
    assert (lowest(shop, start) > 0.75 * lowest(undisturbed, start)).all()
    assert shop.state == "learning"
    if (
        length > 0.1 or delay == "at once"
    ):  # Or no impression lacks more than a tenth of its clicks.
        assert "clicks_stopped" in shop.states
        assert shop.raised == {EVERYTHING}


@pytest.mark.parametrize(("delay", "length"), [("at once", 0.3), ("spread", 0.5), ("spread", 3)])
def test_the_same_holds_where_one_in_two_hundred_is_clicked(delay, length):
    shop, undisturbed = disturbed_and_not(3, length, 0, 0.005, 150, delay)
    assert (lowest(shop, 3) > 0.75 * lowest(undisturbed, 3)).all()
    assert shop.raised == {EVERYTHING}


@pytest.mark.parametrize("kind", ["wrong ids", "late"])
def test_clicks_that_match_nothing_are_missing_too(kind):
    shop, undisturbed = disturbed_and_not(3, 5, 0, 0.2, 400, kind=kind)
    assert (lowest(shop, 3) > 0.75 * lowest(undisturbed, 3)).all()
    assert shop.counts["click.unmatched"] > 1000
    assert shop.raised == {EVERYTHING}


def test_thirty_clicks_lost_over_ten_windows_are_missed():
    shop, undisturbed = disturbed_and_not(100, 10, 0, 0.2, 3.5, "at once", ("food",), 4)
    assert 30 <= shop.traffic.disturbed < 45
    assert lowest(shop, 100) > 0.9 * lowest(undisturbed, 100)
    assert shop.raised == {EVERYTHING}


def test_an_outage_far_shorter_than_the_window_is_found():
    shop, undisturbed = disturbed_and_not(1.5, 0.01, 0, 0.2, 10_000, "at once", CATEGORIES, 500)
    assert (lowest(shop, 2.4) > 0.9 * lowest(undisturbed, 2.4)).all()
    assert 0.008 < shop.counts["impression.skipped"] / (10_000 / 0.6) < 0.02


@pytest.mark.parametrize("delay", ["at once", "spread"])
def test_one_silent_category_is_kept_while_the_others_learn(delay):
    shop, undisturbed = disturbed_and_not(4, 6, 0, 0.2, 400, delay, category="film")
    assert lowest(shop, 4)[1] > 0.75 * lowest(undisturbed, 4)[1]
    assert (shop.raised, shop.states) == ({"film"}, {"learning"})
    assert shop.counts["impression.skipped"] == 0


def test_a_category_that_stays_silent_for_ten_windows_is_the_truth():
    shop = GuardedShop(0, 0.2, 400)
    shop.fault(4, 100, "lost", "film")
    assert shop.run(14).seen()[-1, :, 1].min() > 0.1
    assert shop.run(6).seen()[-1, :, 1].max() < 0.02
    assert shop.fold.progress.guard.silent == []
    assert "taken for the truth" in shop.signs[0].explanation


def test_a_few_stray_clicks_do_not_make_a_dead_feed_the_truth():
    shop = GuardedShop(0, 0.2, 200, blocks=5)
    shop.fault(4, 100, share=0.995)
    assert shop.run(60).seen()[-1].mean() > 0.15
    assert shop.state == "clicks_stopped"


@pytest.mark.parametrize("kind", ["lost", "wrong ids"])
@pytest.mark.parametrize("delay", ["at once", "spread"])
def test_a_new_model_waits_for_its_tracking_to_work(delay, kind):
    shop = GuardedShop(0, 0.2, 200, delay)
    shop.fault(0, 5, kind)
    assert (shop.run(4.9).seen() == 0.5).all()
    assert shop.state == "no_clicks_yet"
    assert lowest(shop.run(4), 6.5).min() > 0.1
    assert shop.seen()[-1].mean() == pytest.approx(0.2, rel=0.2)


@pytest.mark.parametrize("clicks", [1, 5, 20])
def test_a_model_with_a_handful_of_clicks_is_guarded_too(clicks):
    shop = GuardedShop(0, 0.2, 200)
    shop.traffic.faults.append(Fault(START + WINDOW * (clicks + 2) / 200, START + 6 * WINDOW))
    assert shop.run(5).seen()[-1].mean() > 0.03
    assert shop.state == "clicks_stopped"
    assert lowest(shop.run(4), 7.5).min() > 0.1
    assert shop.state == "learning"


@pytest.mark.parametrize(("kind", "strays"), [("lost", 0.001), ("wrong ids", 0.0015)])
def test_stray_clicks_do_not_start_a_model_whose_tracking_is_broken(kind, strays):
    shop = GuardedShop(0, 0.1, 500, blocks=10)
    shop.fault(0, 14, kind, share=1 - strays)
    assert (shop.run(14).seen() == 0.5).all()
    assert shop.counts["click.skipped"] > 1
    assert shop.state == "no_clicks_yet"
    assert lowest(shop.run(4), 16).min() > 0.05
    assert shop.state == "learning"


@pytest.mark.parametrize(("category", "share"), [(None, 0.96), ("film", 1)])
def test_clicks_that_still_come_with_wrong_ids_are_never_a_real_fall(category, share):
    shop = GuardedShop(0, 0.2, 400, blocks=10)
    shop.fault(3, 100, "wrong ids", category, share)
    assert lowest(shop.run(20), 3).min() > 0.1


def test_a_change_of_window_during_an_outage_does_not_blind_the_guard():
    shop = GuardedShop(0, 0.2, 400, "spread")
    shop.fault(3, 4)
    shop.run(5).traffic.window = 2 * WINDOW
    assert lowest(shop.run(7), 3).mean() > 0.15


def test_a_lost_batch_is_an_outage():
    shop = GuardedShop(0, 0.2, 1500, "within a fifth")
    shop.deliver_in_batches(0.25)
    shop.fault(3.9, 0.2)
    assert lowest(shop.run(7), 3).mean() > 0.15
    assert shop.raised == {EVERYTHING}


def test_the_sign_dates_the_outage_counts_it_and_ends_after_an_hour():
    shop = GuardedShop(0, 0.2, 400)
    shop.fault(4, 2)
    [sign] = shop.run(8).signs
    assert sign.since == pytest.approx(shop.date(4), abs=shop.date(0.05) - shop.date(0))
    missed, skipped = (
        int(word.replace(",", "")) for word in sign.explanation.split() if word[0].isdigit()
    )
    assert missed == pytest.approx(shop.traffic.disturbed, rel=0.15)
    assert skipped == shop.counts["impression.skipped"]
    assert shop.run(6).signs == []


def test_a_new_leader_holds_and_judges_as_the_last_one_would_have():
    steady, restarted = (GuardedShop(0, 0.2, 40, "spread", blocks=10) for _ in range(2))
    for shop in (steady, restarted):
        shop.fault(6, 1.5)
    for _ in range(120):
        restarted.run(0.1).change_leader()
    steady.run(12)
    assert max(steady.held) > 20
    assert steady.counts["impression.skipped"] > 50
    assert (restarted.held, +restarted.counts) == (steady.held, +steady.counts)
    np.testing.assert_equal(restarted.model.snapshot(), steady.model.snapshot())
