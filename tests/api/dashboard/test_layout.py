import re

import numpy as np
import pytest

from tests.browser import button, expect, press
from tests.servers import wait_for
from tests.watched_shop import Shoppers

pytest_plugins = ["tests.watched_service"]

ODD = ("<script>alert(1)</script>", "<img src=x>" + "W" * 120, "__proto__")
ARABIC = "أفلام"
MANY = (ARABIC, *(f"Maison et jardin > Cuisine > Électroménager {at}" for at in range(199)))
PHONE = {"viewport": {"width": 340, "height": 700}, "has_touch": True}
# The boxes on the screen of each character of a piece of text in an element.
BOXES = """(element, piece) => {
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (texts.nextNode() && !texts.currentNode.data.includes(piece));
  const [range, start] = [new Range(), texts.currentNode.data.indexOf(piece)];
  return [...piece].map((_, at) => {
    range.setStart(texts.currentNode, start + at);
    range.setEnd(texts.currentNode, start + at + 1);
    return range.getBoundingClientRect().toJSON();
  });
}"""
# How far above the foot of a chart its first line ends, as a share of the plot's height.
HEIGHT_OF_LINE = """(chart, share) => {
  const [canvas, plot] = [chart.querySelector("canvas"), chart.querySelector(".u-over")];
  const x = plot.offsetLeft + Math.floor(share * plot.offsetWidth);
  const { data } = canvas.getContext("2d").getImageData(x, plot.offsetTop, 1, plot.offsetHeight);
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 2] > 190 && data[at] < 110 && data[at + 3] > 150) return 1 - at / data.length;
  }
  return 0;
}"""


@pytest.fixture(scope="module")
def many(watched):
    """Category number n is clicked in the first 200 - n of 200 visits."""
    watched.create("many", MANY)
    watched.teach("many", [{"city": "c1"}] * 200, np.arange(200)[:, None] < np.arange(200, 0, -1))
    return watched


def test_odd_names_stay_text_and_fit_a_dark_phone(visit, watched):
    watched.create("marked-up", ODD)
    watched.add_version("marked-up", ODD, origin=ODD[1])
    features, clicks = Shoppers().visit(2500)
    features = [{ODD[0]: row["city"]} for row in features]
    for labels in (clicks, clicks, ~clicks):
        watched.teach("marked-up", features, labels)
    page = visit("marked-up", viewport={"width": 340, "height": 700}, color_scheme="dark")
    for part in ("#notices", "#categories", "#probabilities", "#contributions"):
        expect(page.locator(part)).to_contain_text(ODD[0])
    expect(page.locator("#versions")).to_contain_text(ODD[1])
    expect(page.locator("main script, main img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 23)")
    press(page, "Roll back to before…")
    expect(page.get_by_label("Time, in your time zone")).to_have_value(re.compile(r"^20.*T"))


def test_200_categories_can_be_searched_and_sorted(visit, many):
    page = visit("many")
    names = page.locator("#category-rows th")
    expect(names).to_have_count(200)
    button(page, "Observed").click()
    expect(names.first).to_have_text(MANY[-1])
    button(page, "Observed").click()
    expect(names.first).to_have_text(ARABIC)
    page.get_by_label("Find a category").fill("electromenager 17")
    expect(names).to_have_text([MANY[18], *MANY[171:181]])
    expect(page.locator("#category-count")).to_have_text("11 of 200 categories")
    names.first.get_by_role("button").click()
    for label in ("Category charted", "Category of the threshold", "Category explained"):
        expect(page.get_by_label(label)).to_have_value(MANY[18])


def test_a_phone_shows_many_rows_and_how_their_long_names_end(visit, many):
    page = visit("many", **PHONE)
    rows = page.locator("#category-rows tr")
    expect(rows).to_have_count(200)
    frame = page.get_by_role("region", name="Categories").bounding_box()
    sixth = rows.nth(5).bounding_box()
    assert sixth["y"] + sixth["height"] < frame["y"] + frame["height"]
    assert rows.nth(124).evaluate(BOXES, "123")[-1]["right"] < frame["x"] + frame["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_figure_beside_an_arabic_name_stays_whole_and_after_it(visit, many):
    page = visit("many", **PHONE)
    page.get_by_label("Category explained").select_option(ARABIC)
    chip = page.locator("#probabilities").get_by_role("button", name=ARABIC)
    figure = re.search(r"[\d.]+%", chip.inner_text())[0]
    lefts = [box["left"] for box in chip.evaluate(BOXES, figure)]
    assert lefts == sorted(lefts)
    assert max(box["left"] for box in chip.evaluate(BOXES, ARABIC)) < lefts[0]


def test_the_lines_of_a_rare_category_are_off_the_floor(visit, watched):
    def points():
        return len(watched.http.get("/v1/models/rare/history").json()["quality"]["times"])

    def from_one_half(route):
        """As for a model whose first window was served before it had learned anything."""
        history = route.fetch().json()
        history["quality"]["predicted"][0] = 0.5
        history["quality"]["observed"][0] = 0.004
        route.fulfill(json=history)

    watched.create("rare")
    shoppers = Shoppers(rate=0.007)
    wait_for(lambda: watched.teach("rare", *shoppers.visit(4000)) or points() > 1)
    page = visit("rare")
    page.route("**/history?*", from_one_half)
    expect(page.locator("#selected")).to_contain_text("%")
    assert page.locator("#threshold-chart").evaluate(HEIGHT_OF_LINE, 0.03) > 0.1
    with page.expect_response("**/history?*"):
        page.get_by_label("Category charted").select_option("food")
    expect(page.locator("#calibration-chart .waiting")).to_be_hidden()
    assert page.locator("#calibration-chart").evaluate(HEIGHT_OF_LINE, 0.995) > 0.15
