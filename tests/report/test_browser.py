"""The page of every kind of experiment, sent alone and opened in Chromium."""

import shlex
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
DESKTOP, PHONE, A4 = 1280, 390, 718  # pixels; the last is the width between a printer's margins
OVERFLOWING = """selector => [...document.querySelectorAll(selector)]
    .filter(element => element.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
    .map(element => element.outerHTML.slice(0, 80))"""
TEXT_SIZES = """[...document.querySelectorAll("svg text")].map(text => {
    const scale = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(scale.a, scale.b);
})"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a copy of a run's page in an empty folder. An error, or a request for anything else, fails the test."""
    page, faults = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def open_page(run):
        page.goto(shutil.copy(run.path / "report.html", tmp_path / "alone.html").as_uri())
        return page

    yield open_page
    page.close()
    assert not faults


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path()


def test_a_page_fits_picks_sorts_and_downloads(each_kind, opened):
    run, page = each_kind, opened(each_kind)
    text, table = run.text_tables[0], page.locator("table.sortable").first
    heading, key = next(iter(text.numeric.items()))
    first_column = [next(iter(row.values())) for row in text.rows]
    ascending = [first_column[i] for i in pd.Series([row[key] for row in text.values]).sort_values(kind="stable").index]
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for width in DESKTOP, PHONE:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not page.evaluate(OVERFLOWING, ".scroll, figure > img, pre span")
        assert min(page.evaluate(TEXT_SIZES), default=9) >= 9

        sorter = table.get_by_role("button", name=heading).first
        sorter.click()
        assert table.locator("td.name").all_inner_texts() == ascending
        sorter.click(click_count=2)
        assert table.locator("td.name").all_inner_texts() == first_column

        table.evaluate("table => table.parentElement.scrollLeft = 1000")
        assert table.locator("td.name").first.bounding_box()["x"] >= 0
        if run.command != "spectrum":  # it has no contestants
            table.locator("td.name button").first.click()
            assert page.locator("#picker option:checked").inner_text() == first_column[0]
            assert page.locator("svg .picked").count() > 0
            page.keyboard.press("Escape")
            assert page.locator(".picked").count() == 0

        saved = pd.read_csv(downloaded(page, page.get_by_role("link", name="CSV", exact=True).first))
        assert saved[key].tolist() == pytest.approx([row[key] for row in text.values])
        assert set(saved.protocol) == {run.kind.protocol(run)}

    tex = downloaded(page, page.get_by_role("link", name="LaTeX").first).read_text()
    assert tex in (run.path / "summary.tex").read_text()
    figure = page.locator("figure").first
    for link, file in [
        (figure.get_by_role("link"), f"figures/{figure.get_attribute('id')}.pdf"),
        (page.get_by_role("link", name="summary.csv"), "summary.csv"),
    ]:
        assert downloaded(page, link).read_bytes() == (run.path / file).read_bytes()

    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4, "height": 1000})
    assert not page.evaluate(OVERFLOWING, "table, .drawing > *, img")
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = false)")
    assert page.locator("details table").last.evaluate("table => table.checkVisibility()")


def test_a_picked_band_stays_faint_and_the_menu_agrees_after_going_back(reported, opened):
    page = opened(reported("comparison"))
    page.select_option("#picker select", "ga")
    filled = page.locator("#success_vs_queries .picked use")
    shapes = filled.evaluate_all("all => all.map(use => [use.getBBox().width, getComputedStyle(use).fillOpacity])")
    assert [float(opacity) for width, opacity in shapes if width > 50] == [pytest.approx(0.13)]
    page.goto("about:blank")
    page.go_back()
    assert bool(page.input_value("#picker select")) == bool(page.locator(".picked").count())


def test_the_command_is_copied_whole(reported, opened):
    page = opened(reported("attack"))
    page.click("#copy")
    page.get_by_text("Copied").wait_for()
    words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert words[:2] == ["fewpix", "attack"]
    assert words[words.index("--defence") + 1] == "bit-depth"
