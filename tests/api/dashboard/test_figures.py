from tests.api.dashboard.conftest import teach_until_charted
from tests.browser import expect, tab_to

pytest_plugins = ["tests.watched_service"]


def test_the_figures_are_the_services_and_survive_a_reload(visit, shop):
    teach_until_charted(shop)
    page, status = visit("shown"), shop.status("shown")
    history = shop.http.get("/v1/models/shown/history?category=film").json()["quality"]
    tab_to(page, page.locator("#categories").get_by_role("button", name="film"))
    page.keyboard.press("Enter")
    for _ in range(2):
        expect(page.locator("#state")).to_have_text("Labelled events only")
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


def test_missing_clicks_are_told_with_no_rollback_and_a_new_kind_of_sign_is_shown(visit, shop):
    def with_signs(route):
        status = route.fetch().json()
        sign = {"subject": "food", "explanation": "none came", "since": "2026-01-01T00:00:00Z"}
        status["signs"] = [sign | {"kind": kind} for kind in ("clicks_missing", "of_a_newer_kind")]
        status["learning"] |= {"waiting_impressions": 900, "held_impressions": 400}
        route.fulfill(json=status)

    page = visit("shown")
    page.route("**/v1/models/shown", with_signs)
    expect(page.locator("#notices strong")).to_have_text(["Clicks are missing", "of_a_newer_kind"])
    expect(page.locator("#notices button")).to_have_count(0)
    expect(page.locator("#waiting")).to_contain_text("400 of the impressions are held back")
