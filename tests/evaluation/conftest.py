import shutil

import pytest

from tests.helpers import unavailable, write
from tests.report_pages import REFERENCES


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

    def call(*arguments, references=REFERENCES):
        flags = ["--ref", write(tmp_path / "ref", references)] if references else []
        result = command("compare", *arguments, *flags, "--report", tmp_path / "report.html")
        assert result.status == 0, result.err
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield call
    page.close()
    assert trouble == []
