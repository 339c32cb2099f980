"""Feeds that look odd and lose nothing."""

import math

import pytest

from tests.online.guard.guarded import GuardedShop


def assert_untouched(shop):
    assert shop.counts["impression.learned"] > 0.7 * shop.traffic.impressions
    assert (shop.counts["impression.skipped"], shop.raised) == (0, set())


def daily(depth):
    return lambda windows: 1 + depth * math.sin(2 * math.pi * windows / 12)


@pytest.mark.parametrize("delay", ["at once", "spread"])
@pytest.mark.parametrize(("clicks", "windows"), [(5, 100), (300, 24)])
def test_a_daily_cycle_of_visits_and_of_appetite_raises_nothing(clicks, windows, delay):
    shop = GuardedShop(0, 0.2, clicks, delay, blocks=10)
    assert_untouched(shop.run(windows, appetite=daily(0.4), crowd=daily(0.95)))


@pytest.mark.parametrize("period", [0.02, 0.1, 0.33, 0.75])
@pytest.mark.parametrize("delay", ["at once", "within a fifth"])
@pytest.mark.parametrize(("clicks", "windows"), [(60, 20), (2000, 6)])
def test_clicks_that_come_in_batches_are_all_learned(clicks, windows, delay, period):
    shop = GuardedShop(0, 0.2, clicks, delay, blocks=30)
    shop.deliver_in_batches(period)
    assert_untouched(shop.run(windows))


def test_a_caller_that_sends_all_clicks_of_a_round_together_raises_nothing():
    shop = GuardedShop(0, 0.2, 2000, "mostly soon", blocks=10)
    shop.traffic.together = True
    assert_untouched(shop.run(15))


def test_a_pause_in_delivery_that_loses_nothing_skips_nothing():
    shop = GuardedShop(0, 0.2, 400)
    shop.fault(4, 0.6, "late")
    assert_untouched(shop.run(8))


@pytest.mark.parametrize("clicked", [1, 8])
def test_real_traffic_is_learned_after_a_developer_clicked_on_everything(clicked):
    shop = GuardedShop(0, 0.005, 100)
    shop.show(clicked, appetite=1000)
    assert_untouched(shop.run(1.5, crowd=lambda _: 0).run(5))


def test_real_traffic_is_learned_in_the_end_after_a_load_test_that_clicked_on_everything():
    shop = GuardedShop(0, 0.005, 60, blocks=10)
    shop.show(200, appetite=1000)
    assert shop.run(16).seen()[-1].mean() == pytest.approx(0.005, rel=0.5)


def test_a_rate_of_one_in_two_thousand_is_believed():
    shop = GuardedShop(0, 0.0005, 80, categories=("food",), blocks=10).run(3.5)
    assert shop.seen()[-1].mean() == pytest.approx(0.0005, rel=0.5)
    assert shop.state == "learning"


def test_a_new_model_that_serves_a_hundred_times_the_truth_raises_nothing():
    assert_untouched(GuardedShop(0, 0.005, 100).run(5))


@pytest.mark.parametrize("delay", ["at once", "spread"])
@pytest.mark.parametrize(("share", "windows"), [(1 / 5, 12), (1 / 20, 30)])
def test_a_lasting_fall_is_learned(delay, share, windows):
    shop = GuardedShop(0, 0.2, 800, delay, blocks=20)
    shop.run(4 + windows, appetite=lambda time: 1 if time < 4 else share)
    assert shop.seen(windows).mean() == pytest.approx(0.2 * share, rel=0.2)
    assert shop.state == "learning"
