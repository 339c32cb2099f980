from tests.browser import expect

pytest_plugins = ["tests.watched_service"]


def test_a_link_pasted_into_an_open_tab_is_followed(visit, shop):
    page = visit("first")
    expect(page.locator("#name")).to_have_text("first")
    page.goto(f"{shop.url}/#model=shown&category=toys&span=1h")
    expect(page.locator("#name")).to_have_text("shown")
    expect(page.get_by_label("Category charted")).to_have_value("toys")
    expect(page.get_by_label("Hour")).to_be_checked()
    page.go_back()
    expect(page.locator("#name")).to_have_text("first")


def test_an_unknown_model_or_category_is_told(visit, shop):
    page = visit("shwon")
    expect(page.get_by_role("heading", name="There is no model “shwon”")).to_be_visible()
    expect(page.locator("#page")).to_be_hidden()
    page.get_by_role("link", name="shown").click()
    expect(page.locator("#name")).to_have_text("shown")
    page.goto(f"{shop.url}/#model=shown&category=boats")
    expect(page.locator("#notices")).to_contain_text("shown has no category “boats”")
    for name in ("shown/policy", "..", "shown?"):
        page.goto(f"{shop.url}/#model={name}")
        expect(page.get_by_role("heading", name=f"There is no model “{name}”")).to_be_visible()


def test_a_new_model_that_sorts_first_does_not_take_the_page(visit, watched):
    page = visit("")
    expect(page.locator("#page")).to_be_visible()
    name = page.locator("#name").inner_text()
    watched.create("0-first")
    expect(page.locator("#model option").first).to_have_text("0-first")
    expect(page.locator("#name")).to_have_text(name)
