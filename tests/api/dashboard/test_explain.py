import json
import re

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.registry.releasing import publish
from tests.browser import expect
from tests.servers import wait_for
from tests.watched_shop import CATEGORIES

pytest_plugins = ["tests.watched_service"]


def test_a_request_is_explained_and_a_bad_one_says_why(visit, shop):
    page, features = visit("shown"), {"city": "c3", "age": 70}
    served = shop.call("shown", "predict", {"features": features})["probabilities"]
    page.locator("#probabilities").get_by_role("button", name="toys").click()
    for text, part, shown in (
        (json.dumps(features), "#contributions", f"toys gets {served['toys']:.1%}"),
        ('{"features": {}, "categories": ["boats"]}', "#try-error", "boats"),
        ("{age", "#try-error", "not JSON"),
    ):
        page.get_by_label("Features, as JSON").fill(text)
        page.keyboard.press("Control+Enter")
        expect(page.locator(part)).to_contain_text(shown)


def test_the_answer_follows_typing_learning_and_releases_and_keeps_its_category(
    visit, watched, south
):
    def expect_as_served(features):
        served = watched.call("south", "predict", {"features": features})["probabilities"]
        expect(page.locator("#contributions")).to_contain_text(f"film gets {served['film']:.1%}")

    page = visit("south")
    page.locator("#probabilities").get_by_role("button", name="film").click()
    cities = [{"city": "c1"}, {"city": "c2"}]
    watched.teach(
        "south", cities * 20 + cities[:1] * 5, [[1, 0, 0], [0, 0, 1]] * 20 + [[1, 1, 0]] * 5
    )
    expect_as_served(json.loads(page.get_by_label("Features, as JSON").input_value()))
    for features in cities:
        page.get_by_label("Features, as JSON").fill(json.dumps(features))
        expect_as_served(features)
    south.change("POST", "promote", version=3)
    expect(page.locator("#explained-at")).to_have_text(re.compile(r"^Version 3, .* at \d\d:"))
    expect_as_served(features)


def test_a_softmax_is_told_as_one(visit, watched):
    publish(watched.registry, "classes", Model(Spec(CATEGORIES, softmax=True)), "test")
    wait_for(lambda: "learning" in watched.status("classes"))
    expect(visit("classes").locator("#contributions")).to_contain_text(
        "A softmax weighs it against the other categories’ logits, and food gets 33.3%."
    )
