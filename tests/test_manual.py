"""The links within the README and the manual."""

import re

import pytest

from tests.helpers import PROJECT

README = PROJECT / "README.md"
MANUAL = sorted(PROJECT.glob("docs/*.md"))
PAGES = [README, PROJECT / "CHANGELOG.md", PROJECT / "benchmarks/README.md", *MANUAL]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert not [page.name for page in MANUAL if f"(docs/{page.name})" not in README.read_text()]


def test_no_page_needs_the_benchmarks_data():
    assert not [page.name for page in [README, *MANUAL] if "../shared" in page.read_text()]


def test_every_page_that_the_code_names_exists():
    folders = ("onmt_postens", "scripts", "configs", "benchmarks", "tests")
    files = [path for folder in folders for path in (PROJECT / folder).rglob("*")]
    texts = [path.read_text() for path in files if path.suffix in (".py", ".sh", ".yaml")]
    named = {name for text in texts for name in re.findall(r"docs/([\w-]+\.md)", text)}
    assert named and named <= {page.name for page in MANUAL}
