"""What all commands share: -config, files from pipes, and how they print."""

import json
import logging
import os
import subprocess

import pytest

from onmt_postens.cli import select
from onmt_postens.cli.translate_flags import parse
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.members.members_file import read_members
from tests.helpers import OURS, assert_refused, random_lines, read, write, write_systems

MEMBER = "def make(word):\n    return lambda sources: [word] * len(sources)\n"


@pytest.fixture
def files(tmp_path):
    return write_systems(tmp_path, a=["lone word"], b=["two agree"], ç=["two agree"])


@pytest.fixture
def piped():
    """`piped(text)` is a path such as the shell's <(...) gives."""
    ends = []

    def call(text):
        reading, writing = os.pipe()
        os.write(writing, text.encode())
        os.close(writing)
        ends.append(reading)
        return f"/dev/fd/{reading}"

    yield call
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_config_saved_in_any_way(command, files, tmp_path, codec):
    (tmp_path / "c.yaml").write_bytes(f"output: {tmp_path}/é.txt\r\nmethod: MajVote\r\n".encode(codec))
    assert command("select", *files, "-config", tmp_path / "c.yaml").status == 0
    assert read(tmp_path / "é.txt") == ["two agree"]


@pytest.mark.parametrize("name", ["select", "score", "translate"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"output: a\nencoding: cp1252\noutput: b\n", "line 3: not valid YAML: output is given twice"),
        ("output: é\n".encode("cp1252"), "save the file as UTF-8"),
        (b"output = a\n", "expected a flag and its value"),
        ("output:\xa0a\nencoding: cp1252\n".encode(), "no-break space"),
        (None, "No such file"),
    ],
)
def test_a_bad_config_is_named(command, tmp_path, name, content, cause):
    if content:
        (tmp_path / "c.yaml").write_bytes(content)
    assert_refused(command(name, "-config", tmp_path / "c.yaml"), "c.yaml", cause)


def test_a_piped_config_reaches_the_hosts_parser_too(piped):
    flags, settings = parse(["-config", piped("beam_size: 3\nlog_file_level: INFO\n")])
    assert (settings.beam_size, int(flags.log_file_level)) == (3, logging.INFO)


def test_weights_from_a_pipe(command, files, piped, tmp_path):
    weights = json.dumps({"version": 1, "weights": {"a": 9, "b": 1, "ç": 1}})
    assert command("select", *files, "--weights", piped(weights)).out == "lone word\n"

    reference = write(tmp_path / "ref", ["lone word"])
    result = command("compare", *files, "--ref", reference, "--weights", piped(weights), "--json")
    assert any(row["rouge1"] == 100 for row in json.loads(result.out)["rows"] if "PostCosB" in row["name"])

    write(tmp_path / "member.py", [MEMBER])
    members = [
        {"python": "member.py:make", "name": path.stem, "options": {"word": read(path)[0]}} for path in files
    ]
    flags = [
        "--members",
        write(tmp_path / "m.yaml", [json.dumps(members)]),
        "--post_ensemble",
        "--workers",
        1,
    ]
    result = command("translate", *flags, "-src", reference, "-output", "-", "--weights", piped(weights))
    assert result.out == "lone word\n"


def test_a_members_files_version_may_be_quoted(tmp_path):
    write(tmp_path / "member.py", [MEMBER])
    path = write(tmp_path / "m.yaml", ['version: "1"', "members:", "- {python: 'member.py:make', name: one}"])
    assert [spec.name for spec in read_members(path, DecodeSettings(), None)] == ["one"]


def test_results_are_utf8_whatever_the_locale(tmp_path):
    files = write_systems(tmp_path, **{name: random_lines(30, ord(name)) for name in "ab東"})
    reference = write(tmp_path / "ref", random_lines(30))
    arguments = [*OURS, "tune", *files, "--ref", reference, "--output", tmp_path / "w.json"]
    assert "東" in subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "ascii"}).decode()


def test_terminal_escapes_are_spelled_out(command, tmp_path):
    name = tmp_path / "a\x1b[2J\x9b\r\n\u202e.txt"
    assert command("select", name).err.endswith(
        "a\\x1b[2J\\x9b\\r\\n\\u202e.txt: No such file or directory\n"
    )


def test_a_warning_keeps_its_two_lines_and_loses_its_escapes(command, monkeypatch):
    warn = logging.getLogger("onmt_postens.test").warning
    monkeypatch.setattr(select, "run", lambda _: warn("found %s\nmend it", "\x1b]0;title\x07"))
    assert command("select").err == "warning: found \\x1b]0;title\\x07\nmend it\n"
