"""What every dialog does: it acts once, on what it names, in the state that it describes."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.browser import Held, button, expect, press
from tests.servers import wait_for
from tests.watched_shop import Shoppers

pytest_plugins = ["tests.watched_service"]


def test_a_version_is_tried_promoted_and_rolled_back_by_keyboard(visit, north):
    page = visit("north")
    press(page, "Try version 2…")
    page.get_by_label("Percent of the traffic").fill("25")
    page.keyboard.press("Enter")
    expect(page.locator("#trial")).to_contain_text("serves 25% of the traffic")
    press(page, "Promote…")
    page.keyboard.press("Escape")
    assert north.current.trial.share == 0.25
    press(page, "Promote…")
    press(page, "Promote")
    expect(page.locator("#summary")).to_contain_text("Version 2")
    expect(page.locator("#trial")).to_be_hidden()
    press(page, "Roll back…")
    button(page, "Roll back").dblclick()
    expect(page.locator("#summary")).to_contain_text("Version 1")
    assert north.reasons == ["canary version 2 at 25%", "promote version 2", "rollback"]


def test_while_another_model_loads_the_last_ones_buttons_are_gone(visit, north, south):
    page = visit("north")
    promote = button(page, "Promote version 2…")
    expect(promote).to_be_visible()
    held = Held(page, "**/v1/models/south")
    page.get_by_label("Model", exact=True).select_option("south")
    expect(page.get_by_role("heading", name="Loading south…")).to_be_visible()
    expect(promote).to_be_hidden()
    held.release()
    promote.click()
    expect(page.locator("#dialog-title")).to_have_text("Promote version 2 of south?")


def test_a_dialog_keeps_its_model_when_the_page_moves_on(visit, watched, north, south):
    page = visit("north")
    button(page, "Promote version 2…").click()
    page.goto(f"{watched.url}/#model=south")
    expect(page.locator("#name")).to_have_text("south")
    expect(page.locator("#dialog-title")).to_have_text("Promote version 2 of north?")
    button(page, "Promote").click()
    expect(page.locator("#dialog")).to_be_hidden()
    assert (north.reasons, south.reasons) == (["promote version 2"], [])


def test_a_change_under_way_shows_progress_and_cannot_be_cancelled(visit, north):
    page = visit("north")
    held = Held(page, "**/promote")
    button(page, "Promote version 2…").click()
    button(page, "Promote").click()
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(page.locator("#dialog-progress")).to_be_visible()
    expect(page.locator("#dialog button:visible:enabled")).to_have_count(0)
    held.release()
    expect(page.locator("#dialog")).to_be_hidden()
    assert north.reasons == ["promote version 2"]


def test_the_second_of_two_admins_is_shown_what_changed_and_asked_again(visit, north):
    north.change("POST", "promote", version=2)
    first, second = visit("north"), visit("north")
    button(first, "Promote version 3…").click()
    button(second, "Roll back…").click()
    expect(second.locator("#dialog-title")).to_have_text("Roll north back to version 1?")
    button(first, "Promote").click()
    expect(second.locator("#summary")).to_contain_text("Version 3")
    with second.expect_response(lambda reply: reply.status == 412):
        button(second, "Roll back").dblclick(delay=100)
    expect(second.locator("#dialog-changes")).to_contain_text("promote version 3")
    expect(second.locator("#dialog-title")).to_have_text("Roll north back to version 2?")
    assert north.current.version == 3
    button(second, "Roll back").click()
    expect(second.locator("#dialog")).to_be_hidden()
    assert north.reasons == ["promote version 2", "promote version 3", "rollback"]


def test_no_dialog_acts_on_a_release_that_it_has_not_seen(visit, north):
    north.change("PUT", "canary", version=2, share=0)
    page, version = visit("north"), 2
    for opener, verb, then in (
        ("Stop…", "Stop", "Version 2 of north is no longer on trial"),
        ("Change share…", "Change", "The shadow of version 2 ends"),
        ("Promote…", "Promote", "The shadow of version 3 ends"),
        ("Apply…", "Set threshold", "Set the threshold of food in north"),
    ):
        expect(page.locator("#trial-title")).to_have_text(f"Is version {version} better?")
        button(page, opener).click()
        version = 3 if version == 2 else 2
        north.change("PUT", "canary", version=version, share=0)
        button(page, verb).click()
        expect(page.locator("#dialog-changes")).to_be_visible()
        expect(page.locator("#dialog-releases .reason")).to_have_text([f"shadow version {version}"])
        expect(page.locator("#dialog")).to_contain_text(then)
        page.keyboard.press("Escape")
    assert north.reasons == [f"shadow version {version}" for version in (2, 3, 2, 3, 2)]


def test_another_admins_policy_is_spelled_out(visit, north):
    north.change("PATCH", "policy", thresholds={"film": 0.1})
    page = visit("north")
    expect(page.locator("#releases li").first).to_contain_text("Threshold of film from none to 0.1")
    button(page, "Apply…").click()
    north.change("PATCH", "policy", thresholds={"food": 0.3, "film": None}, top_k=2)
    button(page, "Set threshold").click()
    expect(page.locator("#dialog-releases p")).to_have_text(
        [
            "Threshold of film from 0.1 to none",
            "Threshold of food from none to 0.3",
            "top_k from none to 2",
        ]
    )
    expect(page.locator("#dialog-text")).to_contain_text("It is 0.3 now.")


def test_a_dialog_asks_again_even_while_the_versions_cannot_be_listed(visit, north):
    page = visit("north")
    button(page, "Promote version 2…").click()
    page.route("**/versions", lambda route: route.fulfill(status=503))
    north.change("POST", "promote", version=3)
    button(page, "Promote").click()
    expect(page.locator("#dialog-releases .reason")).to_have_text(["promote version 3"])
    expect(page.locator("#dialog-text")).to_contain_text("Version 3 stops serving")
    assert north.reasons == ["promote version 3"]


@pytest.mark.parametrize("arrives", [True, False])
def test_a_rollback_that_gets_no_reply_and_is_pressed_again_happens_once(visit, north, arrives):
    def lose(route):
        if arrives:
            route.fetch()
        route.abort()

    for version in (2, 3):
        north.change("POST", "promote", version=version)
    page = visit("north")
    button(page, "Roll back…").click()
    expect(button(page, "Roll back")).to_be_enabled()
    expect(page.locator("#dialog-text")).not_to_contain_text("already rolled back")
    page.route("**/rollback", lose, times=1)
    button(page, "Roll back").click()
    expect(page.locator("#dialog-error")).to_contain_text("It may have been done")
    button(page, "Roll back").click()
    expect(button(page, "Roll back")).to_be_hidden()
    expect(page.locator("#summary")).to_contain_text("Version 2")
    assert north.reasons[2:] == ["rollback"]
    page.reload()
    button(page, "Roll back…").click()
    expect(page.locator("#dialog-text")).to_contain_text("It was already rolled back")


def test_a_rollback_names_its_checkpoint_and_the_learning_and_shadow_that_end(
    visit, watched, north
):
    watched.teach("north", *Shoppers().visit(200))
    revision = watched.status("north")["revision"]
    north.change("POST", "promote", version=2)
    north.change("PUT", "canary", version=3, share=0)
    wait_for(lambda: watched.http.get("/v1/models/north/rollback").json()["checkpoint"])
    page = visit("north")
    text = page.locator("#dialog-text")
    button(page, "Stop…").click()
    expect(text).to_contain_text("The shadow of version 3 ends, and stops learning.")
    expect(text).to_contain_text("Version 2 serves all traffic, and goes on learning.")
    button(page, "Cancel").click()
    button(page, "Roll back…").click()
    expect(text).to_contain_text(re.compile(rf"checkpoint of \d.* \(revision {revision}\)"))
    expect(text).to_contain_text("Version 2 stops serving and learning.")
    expect(text).to_contain_text("The shadow of version 3 ends")


def test_a_rollback_to_a_time_is_worded_anew_for_each_time(visit, north):
    north.change("POST", "promote", version=2)
    page = visit("north", timezone_id="Asia/Tokyo")
    button(page, "Roll back to a time…").click()
    field = page.get_by_label("Time, in your time zone")
    field.fill("2001-01-01T00:00")
    expect(page.locator("#dialog-error")).to_contain_text("no release yet")
    expect(button(page, "Roll back")).to_be_hidden()
    moment = north.current.created.replace(microsecond=0) + timedelta(seconds=1)
    wait_for(lambda: datetime.now(UTC) > moment)
    field.fill(f"{moment + timedelta(hours=9):%Y-%m-%dT%H:%M:%S}".removesuffix(":00"))
    expect(page.locator("#dialog-text")).to_contain_text("Version 2 will serve")
    button(page, "Roll back").click()
    expect(page.locator("#dialog")).to_be_hidden()
    assert north.reasons[-1].startswith("rollback to")


def test_a_promotion_that_would_break_callers_says_so_and_can_be_forced(visit, watched, south):
    watched.add_version("south", ("food", "film"))
    page = visit("south")
    button(page, "Promote version 4…").click()
    button(page, "Promote").click()
    expect(page.locator("#dialog-error")).to_contain_text("toys")
    assert south.reasons == []
    button(page, "Promote anyway").click()
    expect(page.locator("#summary")).to_contain_text("Version 4")
