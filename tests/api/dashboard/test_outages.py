import re

from tests.browser import Held, button, expect

pytest_plugins = ["tests.watched_service"]


def expect_no_trouble(page):
    expect(page.locator(".age:visible, .stale, .error:visible, #outage:visible")).to_have_count(0)


def test_in_an_outage_the_figures_are_dated_and_the_state_is_unknown(visit, shop):
    page = visit("shown")
    for part in ("#contributions", "#versions", "#selected"):
        expect(page.locator(part)).to_contain_text(re.compile(r"\d"))
    page.context.set_offline(True)
    button(page, "Explain").click()
    expect(page.locator("#outage")).to_contain_text(re.compile(r"does not answer.* from \d\d:"))
    expect(page.locator("#state")).to_have_text("Unknown")
    for panel in ("#threshold", "#try", ".card:has(#categories)", ".card:has(#loss-chart)"):
        expect(page.locator(f"{panel} .age")).to_have_text(re.compile(r"^As of .*s ago\.$"))
    page.context.set_offline(False)
    expect(page.locator("#state")).to_have_text("Labelled events only")
    expect_no_trouble(page)


def test_a_service_that_hangs_is_not_shown_as_well(visit, shop):
    page = visit("shown")
    expect(page.locator("#page")).to_be_visible()
    held = Held(page, "**/v1/models/shown")
    expect(page.locator("#outage")).to_contain_text("slow to answer")
    expect(page.locator("#state")).to_have_text("Unknown")
    held.release()
    expect_no_trouble(page)


def test_a_failing_route_costs_only_its_own_panels_which_say_why(visit, shop):
    page = visit("first")
    expect(page.locator("#versions")).to_contain_text("Version 1")
    failure = {"status": 503, "json": {"detail": "the registry cannot be read"}}
    page.route("**/versions", lambda route: route.fulfill(**failure))
    page.get_by_label("Model", exact=True).select_option("shown")
    versions = page.get_by_role("region", name="Versions")
    expect(versions).to_contain_text("could not be loaded. The registry cannot be read.")
    expect(versions).not_to_contain_text("Version 1")
    expect(page.locator("#contributions")).to_contain_text("Baseline")
    expect(page.locator("#outage")).to_be_hidden()
    page.unroute_all(behavior="wait")
    expect(versions).to_contain_text("Version 1")
    expect_no_trouble(page)
