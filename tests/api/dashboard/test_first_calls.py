import re
import subprocess

from tests.browser import expect
from tests.servers import program

pytest_plugins = ["tests.watched_service"]


def run_offered_calls(page, key):
    for command in page.locator("#commands pre", has_text="curl").all_inner_texts():
        script = command.replace("curl", f"{program('curl')} --fail --silent --noproxy '*'", 1)
        subprocess.run(["/bin/sh", "-c", script], env={"KEY": key}, check=True)


def test_a_new_model_offers_calls_to_try_and_says_what_waits(visit, watched):
    watched.create("brand-new", ("it's $(true)", "film"), window=600)
    page = visit("brand-new")
    expect(page.locator("#commands pre")).to_have_count(2)
    run_offered_calls(page, watched.api_key)
    watched.call(
        "brand-new", "decide", [{"id": at, "features": {}, "top_k": 2} for at in range(19)]
    )
    watched.call("brand-new", "feedback", [{"id": at, "clicked": ["film"]} for at in range(4)])
    expect(page.locator("#waiting")).to_contain_text("20 impressions and 5 clicks wait")
    expect(page.locator("#waiting")).to_contain_text(re.compile(r"learned in (10|9\.\d) min"))
    expect(page.locator("#loss-chart .waiting")).to_contain_text("Figures follow in")
    expect(page.locator("#lag")).not_to_contain_text("up to date")

    watched.http.patch("/v1/models/brand-new/policy", json={"learn": False}).raise_for_status()
    expect(page.locator("#waiting")).to_have_text("Nothing is being learned.")
    expect(page.locator("#loss-chart .waiting")).to_have_text("Nothing learned in this time")


def test_a_model_with_no_window_says_that_it_refuses_clicks(visit, watched):
    watched.create("windowless")
    page = visit("windowless")
    expect(page.locator("#state")).to_have_text("Labelled events only")
    expect(page.locator("#first-calls")).to_contain_text("refuses clicks")
    expect(page.locator("#summary")).to_contain_text("labelled events")
    run_offered_calls(page, watched.api_key)
    expect(page.locator("#examples")).to_have_text("1")
    expect(page.locator("#first-calls")).to_be_hidden()
