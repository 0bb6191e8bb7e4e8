"""The HTML report, in headless Chromium."""

import json
import shutil

import pytest

from tests.helpers import unavailable, write, write_systems

MARKUP = '</script><img src=x onerror="window.ran=1"><!-- $data'
SYSTEMS = {
    "a": ["police hold man", MARKUP, "markets rise"],
    "b": ["police arrest man", MARKUP, "markets rise"],
    "<b>c": ["police arrest suspect", "rain falls", "markets rise"],
    "d": ["dog bites man", "", "markets rise"],
}
REFERENCES = ["police arrest man", "rain falls", "markets fall"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, command, tmp_path):
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))

    def call(*arguments):
        reference = write(tmp_path / "ref", REFERENCES)
        result = command("compare", *arguments, "--ref", reference, "--report", tmp_path / "report.html")
        assert result.status == 0, result.err
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield call
    page.close()
    assert trouble == []


def cells(page, table):
    return [row.locator("td").all_text_contents() for row in page.locator(f"#{table} tr:has(td)").all()]


def test_the_figures(opened, command, tmp_path):
    files = write_systems(tmp_path, **SYSTEMS)
    page = opened(*files)

    def rouge1(systems):
        printed = command(
            "compare", *systems, "--ref", tmp_path / "ref", "--json", "--method", "PostCosB"
        ).out
        return next(row["rouge1"] for row in json.loads(printed)["rows"] if row["name"] == "PostCosB")

    assert ["PostCosB", f"{rouge1(files):.2f}"] in [row[:2] for row in cells(page, "scores")]
    change = rouge1([files[0], *files[2:]]) - rouge1(files)
    assert cells(page, "members")[1] == ["b", "50.00", "100.0", "33.3", f"{change:+.2f}"]
    assert cells(page, "likeness")[0][:3] == ["1. a", "", "89"]
    assert page.locator("#curve circle").count() == 4
    assert page.locator("#plane circle").count() == 4


def test_browsing_and_text_that_stays_text(opened, tmp_path):
    page = opened(
        *write_systems(tmp_path, **SYSTEMS), "--src", write(tmp_path / "src", ["one", MARKUP, "three"])
    )
    page.click("#next")
    assert cells(page, "context")[:3] == [
        ["Source", MARKUP],
        ["Reference", "rain falls"],
        ["Selected", MARKUP],
    ]
    assert [row[1] for row in cells(page, "candidates")] == ["a", "b", "<b>c", "d"]
    assert page.evaluate("[window.ran, document.querySelectorAll('img, b').length]") == [None, 0]
    page.fill("#search", "MARKETS")
    assert (page.input_value("#number"), page.text_content("#position")) == ("3", "1 of 1")
    page.fill("#search", "")
    page.select_option("#order", "loss")
    assert page.input_value("#number") == "2"


def test_lines_with_any_number_of_candidates(opened, tmp_path):
    page = opened(write(tmp_path / "p.jsonl", ['["a b", "a"]', "[]", '["c", "c d", "d"]']), "--fuse")
    assert not page.locator("#about-members").is_visible()
    page.fill("#number", "3")
    page.press("#number", "Enter")
    assert len(cells(page, "candidates")) == 3
