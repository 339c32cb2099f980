import json
import re

import httpx
import pytest

from tests.servers import program, wait_for
from tests.watched_shop import Shoppers

pytest_plugins = ["tests.watched_service"]
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

ODD = ("<script>alert(1)</script>", "<img src=x>" + "W" * 120, "__proto__")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield driver.chromium.launch(executable_path=program("chromium"), args=quiet)


@pytest.fixture
def visit(browser, watched):
    """Opens a model's page. A script error, policy violation or outside request fails the test."""
    pages, faults = [], []

    def open_page(model, key=watched.admin_key, **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "load resource" in line.text or faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(watched.url) or faults.append(sent.url))
        page.goto(f"{watched.url}/#model={model}")
        enter_key(page, key)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="module")
def shop(watched):
    watched.create("shown")
    shoppers = Shoppers()

    def charted():
        watched.teach("shown", *shoppers.visit(1500))
        return len(watched.http.get("/v1/models/shown/history").json()["quality"]["times"]) > 1

    wait_for(charted)
    return watched


def enter_key(page, key):
    expect(page.get_by_label("Key", exact=True)).to_be_focused()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("the keyboard cannot reach it")


def press(page, name):
    tab_to(page, page.get_by_role("button", name=name, exact=True))
    page.keyboard.press("Enter")


def test_without_a_key_the_page_is_the_same_and_holds_no_data(watched):
    refused, allowed = httpx.get(watched.url, trust_env=False), watched.http.get("/")
    assert (refused.status_code, allowed.status_code) == (401, 200)
    assert refused.text == allowed.text
    policy = refused.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert watched.http.get("/static/missing.js").status_code == 404


def test_a_wrong_key_is_asked_for_again_and_an_api_key_only_reads(visit, shop):
    page = visit("shown", key="wrong")
    expect(page.get_by_text("This key is not known.")).to_be_visible()
    enter_key(page, shop.api_key)
    expect(page.get_by_role("heading", name="shown")).to_be_visible()
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    expect(page.get_by_role("heading", name="Versions")).to_be_hidden()
    press(page, "Forget key")
    expect(page.get_by_label("Key", exact=True)).to_be_visible()


def test_the_figures_are_the_services_and_survive_a_reload(visit, shop):
    shop.teach("shown", *Shoppers().visit(100))
    page, status = visit("shown"), shop.status("shown")
    history = shop.http.get("/v1/models/shown/history?category=film").json()["quality"]
    tab_to(page, page.locator("#categories").get_by_role("button", name="film"))
    page.keyboard.press("Enter")
    for _ in range(2):
        expect(page.locator("#state")).to_have_text("Learning")
        expect(page.locator("#examples")).to_have_text(f"{status['learning']['examples']:,}")
        row = page.locator("#categories").get_by_role("row", name="film")
        expect(row).to_contain_text(f"{status['quality']['film']['auc']:.3f}")
        expect(page.locator("#loss-chart .legend")).to_contain_text(
            f"{history['log_loss'][-1]:.3f}"
        )
        expect(page.locator("#loss-chart .waiting")).to_be_hidden()
        page.reload()


def test_old_figures_are_not_shown_as_current(visit, shop):
    def ten_minutes_later(route):
        history = route.fetch().json()
        quality = {name: [] for name in history["quality"]}
        route.fulfill(json=history | {"quality": quality, "idle_seconds": 600})

    page = visit("shown")
    page.route("**/history?*", ten_minutes_later)
    expect(page.locator("#idle")).to_have_text("Last measured 10 min ago")
    expect(page.locator("#idle")).to_be_visible()
    expect(page.locator("#loss-chart .waiting")).to_have_text("No feedback in this time")
    expect(page.locator("#loss-chart .legend")).to_have_text("Log loss–")
    page.unroute_all(behavior="wait")


def test_a_threshold_is_previewed_before_it_is_applied(visit, shop):
    page = visit("shown")
    curve = shop.http.get("/v1/models/shown/thresholds?category=food").json()
    at = next(at for at, bar in enumerate(curve["thresholds"]) if bar > 0.12)
    tab_to(page, page.get_by_label("Threshold slider"))
    page.keyboard.press("Home")
    expect(page.locator("#recall")).to_have_text("100.0%")
    page.get_by_label("Threshold", exact=True).fill(str(curve["thresholds"][at]))
    for name in ("precision", "recall", "selected"):
        shown = float(page.locator(f"#{name}").inner_text().removesuffix("%"))
        assert shown == pytest.approx(100 * curve[name][at], abs=0.06)
    assert shop.status("shown")["policy"]["thresholds"] == {}
    press(page, "Apply")
    expect(page.locator("#in-force")).to_contain_text("is in force")
    assert shop.status("shown")["policy"]["thresholds"] == {"food": curve["thresholds"][at]}


def test_a_request_is_explained_and_a_bad_one_says_why(visit, shop):
    page, features = visit("shown"), {"city": "c3", "age": 70}
    served = shop.call("shown", "predict", {"features": features})["probabilities"]
    expect(page.locator("#contributions")).to_contain_text("Baseline")
    for text, part, shown in (
        (json.dumps(features), "#contributions", f"gets {max(served.values()):.1%}"),
        ('{"age": "old"}', "#try-error", "is a number"),
        ("{age", "#try-error", "not JSON"),
    ):
        page.get_by_label("Features, as JSON").fill(text)
        page.keyboard.press("Control+Enter")
        expect(page.locator(part)).to_contain_text(shown)


def test_a_version_is_tried_promoted_and_rolled_back_by_keyboard(visit, watched):
    watched.create("keyed")
    watched.add_version("keyed")
    page = visit("keyed")
    press(page, "Try version 2…")
    page.get_by_label("Percent of the traffic").fill("25")
    page.keyboard.press("Enter")
    expect(page.locator("#trial")).to_contain_text("serves 25% of the traffic")
    press(page, "Promote…")
    page.keyboard.press("Escape")
    assert watched.status("keyed")["trial"]["share"] == 0.25
    press(page, "Promote…")
    press(page, "Promote")
    expect(page.locator("#summary")).to_contain_text("Version 2")
    expect(page.locator("#trial")).to_be_hidden()
    press(page, "Roll back…")
    page.get_by_role("button", name="Roll back", exact=True).dblclick()
    expect(page.locator("#summary")).to_contain_text("Version 1")
    reasons = [release.reason for release in watched.registry.releases("keyed")]
    assert reasons[1:] == ["canary version 2 at 25%", "promote version 2", "rollback"]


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


def test_an_outage_is_told_and_passes(visit, shop):
    page = visit("shown")
    expect(page.locator("#page")).to_be_visible()
    page.context.set_offline(True)
    page.get_by_text("Hour").click()
    expect(page.locator("#outage")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.locator("#outage")).to_be_hidden()
