import shutil

import pytest

from tests.compatibility.recorded import EXTRAS, FIXTURES
from tests.helpers import require_extra


@pytest.fixture(autouse=True)
def extras(request):
    for word, needs in EXTRAS.items():
        if word in request.node.name:
            require_extra(*needs)


@pytest.fixture
def in_place(monkeypatch):
    """Works among the fixtures, for tests that write nothing."""
    monkeypatch.chdir(FIXTURES)


@pytest.fixture
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "copy"))


@pytest.fixture
def server(in_a_copy, scripted, tmp_path, monkeypatch):
    """The scripted server, with its port written into the copy's members files."""
    monkeypatch.setenv("THE_TOKEN", "secret")
    for path in tmp_path.glob("copy/members/*.yaml"):
        path.write_text(path.read_text().replace("http://127.0.0.1:PORT", scripted.url))
    return scripted
