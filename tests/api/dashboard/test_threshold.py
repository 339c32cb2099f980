import pytest

from tests.browser import Held, button, expect, press, tab_to

pytest_plugins = ["tests.watched_service"]


def test_a_threshold_is_previewed_before_it_is_applied(visit, shop):
    page = visit("shown")
    curve = shop.http.get("/v1/models/shown/thresholds?category=food").json()
    at = next(at for at, bar in enumerate(curve["thresholds"]) if bar > 0.12)
    expect(page.locator("#selected")).to_contain_text("%")
    tab_to(page, page.get_by_label("Threshold slider"))
    page.keyboard.press("Home")
    expect(page.locator("#recall")).to_have_text("100.0%")
    page.get_by_label("Threshold", exact=True).fill(str(curve["thresholds"][at]))
    for name in ("precision", "recall", "selected"):
        shown = float(page.locator(f"#{name}").inner_text().removesuffix("%"))
        assert shown == pytest.approx(100 * curve[name][at], abs=0.06)
    ends = page.locator("#precision-interval").inner_text().replace("%", "").split(" to ")
    expected = [100 * curve[name][at] for name in ("precision_low", "precision_high")]
    assert list(map(float, ends)) == pytest.approx(expected, abs=0.06)
    assert shop.status("shown")["policy"]["thresholds"] == {}
    press(page, "Apply…")
    press(page, "Set threshold")
    expect(page.locator("#in-force")).to_contain_text("is in force")
    assert shop.status("shown")["policy"]["thresholds"] == {"food": curve["thresholds"][at]}


def test_a_threshold_that_few_labels_reach_shows_no_precision(visit, watched):
    watched.create("lucky")
    watched.teach("lucky", [{"city": "c1"}] * 3, [[1, 1, 1]] * 3)
    page = visit("lucky")
    page.get_by_label("Threshold", exact=True).fill("0.4")
    expect(page.locator("#precision-interval")).to_have_text("too few labels")
    expect(page.locator("#precision")).to_have_text("–")


def test_the_preview_forgets_what_a_young_model_predicted_at_first(visit, watched):
    watched.create("young")
    watched.teach("young", [{}] * 30, [[0, 0, 0]] * 30)  # The first of them was given 0.5.
    assert watched.call("young", "predict", {"features": {}})["probabilities"]["food"] < 0.4
    page = visit("young")
    for bar, selected in (("0", "100.0%"), ("0.45", "0.0%")):
        expect(page.locator("#selected")).to_contain_text("%")
        page.get_by_label("Threshold", exact=True).fill(bar)
        expect(page.locator("#selected")).to_have_text(selected)


def test_on_a_slow_link_the_category_that_was_chosen_is_the_one_changed(visit, north):
    north.change("PATCH", "policy", thresholds={"food": 0.3})
    page = visit("north")
    field = page.get_by_label("Threshold", exact=True)
    expect(field).to_have_value("0.3")
    expect(button(page, "Apply…")).to_be_enabled()
    held = Held(page, "**/v1/**")
    page.get_by_label("Category of the threshold").select_option("toys")
    expect(field).to_have_value("0.5")
    expect(page.locator("#threshold-chart .waiting")).to_have_text("Not loaded yet")
    field.fill("0.2")
    button(page, "Apply…").click()
    expect(page.locator("#dialog-title")).to_have_text("Set the threshold of toys in north to 0.2?")
    button(page, "Set threshold").click()
    held.release()
    expect(page.locator("#in-force")).to_have_text("0.2 is in force.")
    assert north.current.policy.thresholds == {"food": 0.3, "toys": 0.2}


def test_what_the_panel_says_of_no_threshold_is_what_decide_does(visit, watched):
    def selected(**request):
        return watched.call("unbarred", "decide", {"features": {}} | request)["selected"]

    watched.create("unbarred")
    watched.teach("unbarred", [{}] * 20, [[0, 0, 0]] * 20)
    page = visit("unbarred")
    page.get_by_label("Threshold", exact=True).fill("0.9")
    for name in ("Apply…", "Set threshold"):
        button(page, name).click()
    expect(page.locator("#in-force")).to_have_text("0.9 is in force.")
    page.get_by_label("Category of the threshold").select_option("film")
    expect(page.locator("#in-force")).to_contain_text(
        "no bar to pass in requests with top_k, and must exceed 0.5 in others"
    )
    assert (sorted(selected(top_k=3)), selected()) == (["film", "toys"], [])


def test_a_threshold_is_set_once_by_double_clicks_and_can_be_removed(visit, north):
    north.change("PATCH", "policy", top_k=2)
    page = visit("north")
    expect(page.locator("#in-force")).to_have_text("None is set, so it has no bar to pass.")
    page.get_by_label("Threshold", exact=True).fill("0.2")
    for name in ("Apply…", "Set threshold"):
        button(page, name).dblclick()
    expect(page.locator("#in-force")).to_have_text("0.2 is in force.")
    assert len(north.reasons) == 2
    for name in ("Remove…", "Remove"):
        button(page, name).click()
    expect(button(page, "Remove…")).to_be_hidden()
    assert north.current.policy.thresholds == {}
