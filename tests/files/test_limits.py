"""Input without end is refused quickly, and an output that fails is named."""

import gzip
import json
import os
import subprocess

import pytest

from onmt_postens import PostEnsembleError, select
from tests.helpers import OURS, assert_refused, write, write_systems

MEGABYTE = 1_000_000


def packed(path, start, filler, megabytes=900):
    """Pieces of gzip may be joined, so the test never holds the whole."""
    path.write_bytes(gzip.compress(start) + gzip.compress(filler * (MEGABYTE // len(filler))) * megabytes)
    return path


@pytest.fixture
def files(tmp_path):
    return write_systems(tmp_path, a=["x y"], b=["x z"], c=["x y"])


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.csv.gz", b"id,output\n1,", b"a"),
        ("a.csv.gz", b'id,output\n1,"', b"a" * 999 + b"\n"),
        ("a.json.gz", b'[{"id": 1, "output": "', b"a"),
        ("a.jsonl.gz", b'{"id": 1, "output": "', b"a"),
        ("a.txt.gz", b"", b"\n"),
        ("a.txt.gz", b"a text\n", b" \r\n"),
    ],
    ids=range(6),
)
def test_a_small_file_cannot_fill_the_memory(command, tmp_path, name, start, filler):
    path = packed(tmp_path / name, start, filler, 400)
    assert_refused(command("select", path, "--text_field", "output"), name, "limit")


def test_yaml_has_a_limit_with_its_aliases_written_out(command, files, tmp_path):
    lists = [f"k{level}: &k{level} [{', '.join([f'*k{level - 1}'] * 9)}]" for level in range(1, 12)]
    aliases = write(tmp_path / "aliases.yaml", ["k0: &k0 x", *lists])
    for path in (aliases, packed(tmp_path / "comments.yaml.gz", b"", b"# a comment\n")):
        assert_refused(command("select", *files, "-config", path), path.name, "limit of 1,000,000")
        result = command(
            "translate", "--members", path, "-src", files[0], "-output", tmp_path / "out", "--post_ensemble"
        )
        assert_refused(result, path.name, "limit of 1,000,000")


def test_a_pattern_without_end_names_its_line(command, tmp_path, monkeypatch):
    monkeypatch.setattr("onmt_postens.scorers.patterns._SECONDS", 0.1)
    line, pattern = ["Yes.", "Yes.", "a" * 60 + "!."], r"^((?:a|aa)+)\.$"
    pool = write(tmp_path / "p.jsonl", map(json.dumps, [["aa."] * 3, line]))
    assert_refused(command("select", pool, "--answer_pattern", pattern), "line 2", "candidate 3", "limit")
    with pytest.raises(PostEnsembleError, match="past its limit"):
        select(line, answer_pattern=pattern)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(("full", "other"), [("--output", "--details"), ("--details", "--output")])
def test_a_full_disk_is_blamed_on_its_own_file(command, files, tmp_path, full, other):
    result = command("select", *files, full, "/dev/full", other, tmp_path / "kept.jsonl")
    assert_refused(result, "/dev/full: No space")


def test_a_closed_standard_output_matters_only_if_it_is_used(files, tmp_path):
    def run(*flags):
        line = ["sh", "-c", '"$@" >&-', "sh", *OURS, "select", *files, *flags]
        return subprocess.run(line, capture_output=True, text=True)

    failed = run()
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
    assert "standard output is closed" in failed.stderr
    assert run("--output", tmp_path / "best").returncode == 0
    assert (tmp_path / "best").read_text() == "x y\n"


@pytest.mark.parametrize("name", ["compare", "score"])
def test_a_flag_that_took_all_the_files_is_named(files, name):
    result = subprocess.run([*OURS, name, "--ref", *files], input="", capture_output=True, text=True)
    assert result.returncode == 2
    assert "--ref t" in result.stderr and "files first" in result.stderr
