"""/docs in a real browser that can reach nothing but the service."""

import pytest

from tests.servers import program

pytest_plugins = ["tests.watched_service"]
playwright = pytest.importorskip("playwright.sync_api")


def test_a_call_can_be_tried_with_no_internet(watched):
    faults = []

    def stay_on_the_server(route):
        if route.request.url.startswith(f"{watched.url}/"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with playwright.sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=program("chromium"), args=quiet)
        page = browser.new_page(http_credentials={"username": "", "password": watched.api_key})
        page.route("**/*", stay_on_the_server)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("response", lambda reply: reply.status == 404 and faults.append(reply.url))
        page.goto(f"{watched.url}/docs")
        assert faults == []
        page.locator('[data-path="/v1/models/{name}/predict"]').click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/predict") as tried:
            page.get_by_role("button", name="Execute").click()
        assert "probabilities" in tried.value.json()
    assert faults == []
    assert "Apache License" in watched.http.get("/docs/LICENSE").text
    assert watched.http.get("/metrics").status_code == 200


@pytest.mark.parametrize("path", ["/redoc", "/docs/oauth2-redirect"])
def test_fastapis_other_pages_are_off(watched, path):
    assert watched.http.get(path).status_code == 404
