import gzip
import json
import os
import subprocess
import sys

import pytest

from onmt_postens.selection.batch import MAX_CANDIDATES
from tests.helpers import OURS, assert_refused, random_lines, read, read_json_lines, write, write_systems

SYSTEMS = {
    "a": ["police hold man", "", "café opens"],
    "b": ["police arrest man", "rain", "café opens today"],
    "c": ["police arrest suspect", "rain falls", "shop opens today"],
}
WINNERS = "police arrest man\nrain\ncafé opens today\n"


@pytest.fixture
def files(tmp_path):
    return write_systems(tmp_path, **SYSTEMS)


def test_every_form_of_input_gives_the_same_winners(command, files, tmp_path):
    lines = [list(line) for line in zip(*SYSTEMS.values(), strict=True)]
    records = [{"candidates": [{"text": text} for text in line]} for line in lines]
    forms = [
        files,
        [write(tmp_path / "lists.jsonl", map(json.dumps, lines))],
        [write(tmp_path / "records", map(json.dumps, records))],
        [write(tmp_path / "columns.tsv", map("\t".join, lines))],
    ]
    for form in forms:
        assert command("select", *form).out == WINNERS
    piped = subprocess.run([*OURS, "select"], input=forms[1][0].read_bytes(), capture_output=True)
    assert piped.stdout.decode() == WINNERS


def test_files_as_people_save_them(command, files):
    files[0].write_bytes("police\xa0hold man\r\n\r\ncafe\u0301\u2028opens\r\n\r\n\r\n".encode("utf-16"))
    files[2].write_bytes(gzip.compress("\n".join(SYSTEMS["c"]).encode("utf-8-sig")))
    files[1].write_bytes("\n".join(SYSTEMS["b"]).encode("cp1252"))
    assert_refused(command("select", *files), "b.txt, line 3", "--encoding")
    assert command("select", *files, "--encoding", "cp1252").out == WINNERS


def test_details_can_be_read_again_by_another_method(command, files, tmp_path):
    numbers = write_systems(tmp_path, x=[-1, -1, -9], y=[-2, -5, -8], z=[-3, -4, -7])
    details = tmp_path / "details.jsonl"
    result = command("select", *files, "--log_probs", *numbers, "--details", details)
    assert result.out == WINNERS.replace("rain", "rain falls")  # It ties, and is likelier.
    first = read_json_lines(details)[0]
    assert (first["version"], first["winner"], first["fused"]) == (1, 1, False)
    assert first["agreement"] == pytest.approx(2 / 3, abs=1e-6)
    assert [each["member"] for each in first["candidates"]] == ["a", "b", "c"]
    by_likelihood = command("select", details, "--method", "maxlik").out
    assert by_likelihood == "police hold man\nrain falls\nshop opens today\n"


def test_it_answers_a_line_before_it_has_the_next():
    with subprocess.Popen(
        [*OURS, "select"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for word in ("one", "two"):
            print(json.dumps(["x", word, word]), file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{word}\n"


def test_a_line_break_inside_a_winner_shifts_nothing(command, tmp_path):
    pool = write(tmp_path / "p.jsonl", ['["a\\nb", "a\\nb", "c"]', "[]", '["d", "d", "e"]'])
    assert command("select", pool).out == "a b\n\nd\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('["a", "b"', "line 2: not valid JSON"),
        ('{"outputs": []}', "line 2: found the keys"),
        ('{"version": 2, "candidates": []}', "upgrade"),
        ('[{"text": "a", "log_prob": "high"}]', "log_prob"),
        pytest.param(json.dumps(["a"] * (MAX_CANDIDATES + 1)), "4,096", id="too many"),
    ],
)
def test_a_bad_line_is_named_and_the_earlier_output_survives(command, tmp_path, line, cause):
    output = write(tmp_path / "out", ["earlier"])
    assert_refused(command("select", write(tmp_path / "p.jsonl", ['["a"]', line]), "--output", output), cause)
    assert read(output) == ["earlier"]


def test_what_may_be_a_misread_is_said(command, tmp_path):
    blank = command(
        "select", write(tmp_path / "p.jsonl", ['{"version": "1", "candidates": ["a"]}', " ", '["b"]'])
    )
    assert blank.out == "a\n\nb\n"
    assert "p.jsonl, line 2: a blank line" in blank.err
    assert_refused(command("select", write(tmp_path / "p.tsv", ["a\tb\tc", "a\tb"])), "line 2: has 2 columns")


def test_mistakes_are_named(command, files, tmp_path):
    assert_refused(command("select", *files, write(tmp_path / "d.txt", ["x"])), "a.txt has 3", "d.txt has 1")
    assert_refused(command("select", *files, "--method", "MaxLik"), "log_prob", "--log_probs")
    assert_refused(command("select", *files, "--method", "PostCosE"), "--embeddings")
    assert_refused(command("select", *files, "--output", files[0]), "overwrite")


@pytest.mark.parametrize("name", ["select", "score", "compare", "tune"])
def test_torch_is_never_imported(tmp_path, name):
    files = write_systems(tmp_path, **{system: lines * 7 for system, lines in SYSTEMS.items()})
    flags = ["--output", tmp_path / "out", *([] if name == "select" else ["--ref", files[1]])]
    script = (
        "import sys; from onmt_postens.cli.main import run; print(run(sys.argv[1:]), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, name, *files, *flags], text=True)
    assert printed.endswith("0 False\n")


@pytest.mark.parametrize("name", ["select", "compare", "tune"])
def test_a_member_that_is_empty_on_every_line_is_named(command, tmp_path, name):
    systems = {f"full{seed}": random_lines(24, seed) for seed in range(3)}
    paths = write_systems(tmp_path, **systems, crashed=["", " "] * 12)
    flags = [] if name == "select" else ["--ref", write(tmp_path / "ref", random_lines(24, 9))]
    flags += ["--output", tmp_path / "weights.json"] if name == "tune" else []
    result = command(name, *paths, *flags)
    assert result.status == 0
    assert result.err.count("empty on every line") == 1
    assert "crashed" in result.err
    assert "empty on every line" not in command(name, *paths[:3], *flags).err


@pytest.mark.parametrize("style", ["text", "csv", "jsonl"])
def test_a_terminal_shows_escape_codes_as_text_and_a_file_keeps_them(command, tmp_path, style):
    winner = "\x1b]0;title\x07a\tb\x9b2J\x08"
    flags = [write(tmp_path / "pool.jsonl", [json.dumps([winner] * 3)]), "--output_format", style]
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown:
        subprocess.run([*OURS, "select", *flags], stdout=terminal, check=True)
        text = shown.read(4096).decode()
        os.close(terminal)
    assert "title" in text and not set(text) & set("\x1b\x07\x9b\x08")
    assert command("select", flags[0]).out == winner + "\n"
