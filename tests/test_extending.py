"""The examples of users' own code in docs/python.md, taken from the page and run as it says."""

import runpy
import shutil

import pytest

from onmt_postens import select
from tests.helpers import SOURCES, read, write, write_systems
from tests.pages import Page, arguments

PAGE = Page("python.md", "Your own code")
INPUTS = ["Heavy rain closed two roads in the north.", "The council approved a new housing plan."]
OUTPUTS = {
    "a": ["stocks fall again", "council approved housing plan"],
    "b": ["rain closed two roads", "team wins cup final"],
    "c": ["stocks fall sharply", "team wins the league"],
}


@pytest.fixture
def example(tmp_path, monkeypatch, command):
    """`example(WORDS...)` runs the page's one command that holds them all, and gives its output."""
    monkeypatch.chdir(tmp_path)
    PAGE.write_files()
    (tmp_path / "outputs").mkdir()
    write_systems(tmp_path / "outputs", **OUTPUTS)
    write(tmp_path / "input.txt", INPUTS)

    def run(*words):
        (line,) = [line for line in PAGE.commands() if all(word in line for word in words)]
        result = command(*arguments(line))
        assert result.status == 0, result.err
        return read(tmp_path / "best.txt")

    return run


@pytest.fixture
def own_outputs(example, trio, translate, tmp_path):
    """Each line's outputs from the checkpoints in models/."""
    (tmp_path / "models").mkdir()
    write(tmp_path / "input.txt", SOURCES)
    return list(zip(*(translate(shutil.copy(path, tmp_path / "models")) for path in trio), strict=True))


def test_the_member(example, own_outputs):
    lines = [[*own, " ".join(source.split()[:6])] for own, source in zip(own_outputs, SOURCES, strict=True)]
    found = example("members.yaml")
    assert found == [select(line).text for line in lines]
    assert any(text not in own for text, own in zip(found, own_outputs, strict=True))


def test_the_kernel_on_files_prefers_what_the_source_holds(example):
    assert example("select", "grounded.py") == ["rain closed two roads", "council approved housing plan"]


def test_the_kernel_on_checkpoints(example, own_outputs, tmp_path):
    found = example("onmt_translate", "grounded.py")
    write_systems(tmp_path / "outputs", **dict(zip("abc", zip(*own_outputs, strict=True), strict=True)))
    assert found == example("select", "grounded.py")


def test_the_kernel_in_python(example):
    overlap = runpy.run_path("grounded.py")["overlap"]
    texts = ["police hold man", "police arrest man", "police arrest suspect"]
    assert select(texts, source="police arrest a man in paris", utility=overlap).text == "police arrest man"
