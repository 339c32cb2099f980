import httpx

from tests.browser import button, expect, press

pytest_plugins = ["tests.watched_service"]


def enter_key(page, key):
    page.get_by_label("Key", exact=True).fill(key)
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
    expect(page.locator("#read-only")).to_be_visible()
    expect(button(page, "Apply…")).to_be_disabled()
    expect(page.get_by_role("heading", name="Versions")).to_be_hidden()
    press(page, "Forget key")
    expect(page.get_by_label("Key", exact=True)).to_be_visible()


def test_a_revoked_key_is_told_and_a_new_one_leaves_no_error_behind(visit, watched, north):
    page = visit("north")
    button(page, "Promote version 2…").click()
    revoked = {"authorization": "Bearer revoked"}
    page.route("**/v1/**", lambda route: route.continue_(headers=route.request.headers | revoked))
    expect(page.get_by_text("This key is no longer accepted.")).to_be_visible()
    for part in ("#dialog", "#page"):
        expect(page.locator(part)).to_be_hidden()
    page.unroute_all(behavior="wait")
    enter_key(page, watched.admin_key)
    expect(button(page, "Promote version 2…")).to_be_visible()
    expect(page.locator("#contributions")).to_contain_text("Baseline")
    expect(page.locator(".error:visible, .age:visible, #outage:visible")).to_have_count(0)
