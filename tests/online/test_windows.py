"""A change of the window, through a real learner: waiting impressions keep their own."""

import pytest

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.registry import releasing
from penchant.registry.records import Wishes
from tests.simulation.traffic import CATEGORIES, Traffic, probabilities
from tests.simulation.world import NAME, Clock, World

HOUR = 3_600_000


@pytest.fixture
def world(tmp_path):
    with Clock().installed() as clock:
        world = World(tmp_path / "registry", clock)
        releasing.publish(world.registry, NAME, Model(Spec(CATEGORIES)), "", Wishes(window=3600))
        world.start_learner()
        world.follow()
        yield world
        world.stop_learner(gracefully=False)


def serve(world, traffic, count, clicks_within):
    line, now = world.served(), world.clock.now
    world.record(traffic.serve(now, count, line.model, line.line, clicks_within))


def pass_time(world, traffic, milliseconds):
    end = world.clock.now + milliseconds
    for stamp, clicks in traffic.arrivals(end):
        world.clock.now = max(world.clock.now, stamp)
        assert world.send(clicks)
    world.clock.now = end
    world.learn()
    world.follow()


@pytest.mark.parametrize("restart", [False, True])
def test_clicks_that_came_in_time_are_learned_after_the_window_is_shortened(world, restart):
    traffic = Traffic(0, 0.2, "spread")
    serve(world, traffic, 1000, HOUR)
    pass_time(world, traffic, HOUR // 2)
    releasing.alter(world.registry, NAME, [], 2.0)
    world.follow()
    serve(world, traffic, 500, 2000)
    for _ in range(4):
        if restart:
            world.stop_learner(gracefully=False)
            world.start_learner()
        pass_time(world, traffic, HOUR // 5)
    assert world.outcomes == {"impression.learned": 1500, "click.learned": traffic.clicks}
    assert probabilities(world.served().model).mean() == pytest.approx(0.2, rel=0.15)


def test_impressions_do_not_wait_longer_for_a_window_that_came_after_them(world):
    traffic = Traffic(0, 0.2)
    serve(world, traffic, 100, HOUR)
    releasing.alter(world.registry, NAME, [], 48 * 3600.0)
    pass_time(world, traffic, HOUR + 1000)
    assert world.outcomes["impression.learned"] == 100


def test_the_status_says_what_waits_and_for_how_long(world):
    traffic = Traffic(0, 0.2)
    for count in (3, 1, 16):
        serve(world, traffic, count, HOUR)
    pass_time(world, traffic, 600_000)
    learning = world.status()
    assert (learning.waiting_impressions, learning.held_impressions) == (20, 0)
    assert 0 < learning.waiting_clicks <= traffic.clicks
    assert learning.settles_in_seconds == pytest.approx(3000, abs=1)
    pass_time(world, traffic, HOUR)
    assert (world.status().waiting_impressions, world.status().settles_in_seconds) == (0, None)
