"""A real service whose click feed breaks, and one whose shadow cannot learn."""

import itertools
import random

import pytest

from penchant.model.model import Model
from penchant.model.spec import Feature, Spec
from penchant.registry.trials import start_trial
from tests.servers import wait_for

pytest_plugins = ["tests.watched_service"]
PARIS = {"city": "Paris"}


class Visits:
    def __init__(self, service, name):
        service.create(name, ("food",), window=1)
        self._service, self._name = service, name
        self._chance, self._ids, self.shown = random.Random(0), itertools.count(), 0

    def round(self, click_id="{}".format):
        """Returns once its impressions have settled."""
        ids = list(itertools.islice(self._ids, 1500))
        self._service.call(self._name, "predict", [{"id": id_, "features": PARIS} for id_ in ids])
        clicked = [id_ for id_ in ids if self._chance.random() < 0.2]
        if click_id:
            clicks = [{"id": click_id(id_), "clicked": ["food"]} for id_ in clicked]
            self._service.call(self._name, "feedback", clicks)
        self.shown += len(ids)

        def settled():
            learning = self._service.status(self._name)["learning"]
            return learning["examples"] + learning["skipped"] == self.shown and learning

        return wait_for(settled)

    @property
    def probability(self):
        return self._service.call(self._name, "predict", {"features": PARIS})["probabilities"][
            "food"
        ]


@pytest.mark.parametrize(("name", "click_id"), [("lost", None), ("wrong", "x{}".format)])
def test_the_probability_holds_and_the_status_says_why(watched, name, click_id):
    visits = Visits(watched, name)
    assert visits.round()["state"] == "learning"
    before = visits.probability
    assert before == pytest.approx(0.2, abs=0.05)

    learning = visits.round(click_id)
    assert visits.probability == before
    assert learning["skipped"] == 1500
    [sign] = wait_for(lambda: watched.status(name)["signs"])
    assert (sign["kind"], sign["subject"]) == ("clicks_missing", "all categories")
    learning = watched.status(name)["learning"]
    assert learning["state"] == "clicks_stopped"
    assert "match no impression" in learning["explanation"]

    assert visits.round()["skipped"] == 1500
    wait_for(lambda: watched.status(name)["learning"]["state"] == "learning")


def test_a_new_model_says_that_its_clicks_match_nothing(watched):
    visits = Visits(watched, "unwired")
    assert visits.round("x{}".format)["examples"] == 0
    assert visits.probability == 0.5
    learning = watched.status("unwired")["learning"]
    assert learning["state"] == "no_clicks_yet"
    assert "needs the `id` of its request" in learning["explanation"]


def test_the_status_names_a_shadow_that_cannot_learn(watched):
    watched.create("shadowed", ("food",))
    strict = Model(Spec(("food",), features={"size": Feature("number")}))
    start_trial(
        watched.registry, "shadowed", watched.registry.add_version("shadowed", strict, ""), 0
    )
    wait_for(lambda: watched.status("shadowed")["trial"])
    watched.call("shadowed", "feedback", [{"features": {"size": "XL"}, "labels": {"food": 1}}] * 20)
    [problem] = wait_for(lambda: watched.status("shadowed")["problems"])
    assert problem.startswith("version 2 cannot learn 100% of recent examples: feature 'size'")
