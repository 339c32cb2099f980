import numpy as np
import polars as pl

from tests.browser import chromium

LONG = "Home and garden, kitchen and dining, small appliances, coffee makers and espresso machines"


def test_the_report_has_the_printed_notes_and_every_column_in_view(penchant, tmp_path):
    random = np.random.default_rng(0)
    age = random.normal(size=2000)
    clicks = (random.random(2000) < 1 / (1 + np.exp(2 - age / 4))).astype(int)
    file, report = tmp_path / "rows.csv", tmp_path / "report.html"
    frame = pl.DataFrame({"age": age.round(), f"label_{LONG}": clicks, "label_<b>": clicks[::-1]})
    frame.write_csv(file)
    arguments = ["train", "shop", file, "--target-precision", 0.99]
    notes = penchant(*arguments, "--json").json["notes"]
    printed = penchant(*arguments, "--report", report).out
    [headings] = [line for line in printed.splitlines() if line.startswith("category")]
    assert any("precision" in note and note in printed for note in notes)

    with chromium() as browser:
        page = browser.new_page()
        page.goto(report.as_uri())
        assert set(notes) <= set(page.locator(".note").all_text_contents())
        assert " ".join(page.locator("thead th").all_text_contents()).split() == headings.split()
        for width in (1280, 980, 700, 340):
            page.set_viewport_size({"width": width, "height": 800})
            card = page.locator(".card:has(table)").bounding_box()
            ends = page.locator("td").evaluate_all(
                "cells => cells.map(cell => cell.getBoundingClientRect().right)"
            )
            assert max(ends) <= card["x"] + card["width"] <= width
