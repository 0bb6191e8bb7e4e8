"""The saved run, replies, details and weights that 7219947 wrote."""

import shutil
from pathlib import Path

import pytest
import urllib3

from tests.endpoints import chat, scripted_endpoint
from tests.helpers import read_json_lines

FIXTURES = Path(__file__).parent / "7219947"
#: The lines on which every member finished, counted from 0.
WHOLE = (0, 1, 4, 5)


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "copy"))


def stored(lines):
    keys = ("member", "text", "sampled", "finish_reason")
    return [[tuple(map(each.get, keys)) for each in line["candidates"]] for line in lines]


@pytest.mark.parametrize("pool", ["saved", "details.jsonl"])
@pytest.mark.parametrize(
    ("flags", "recorded"), [([], "details.jsonl"), (["--weights", "weights.json"], "weighted.jsonl")]
)
def test_select_reads_every_candidate_and_gives_the_recorded_scores(command, pool, flags, recorded):
    assert command("select", pool, *flags, "--details", "new.jsonl").status == 0
    new, old = read_json_lines(Path("new.jsonl")), read_json_lines(Path(recorded))
    assert stored(new) == stored(old)
    for line in WHOLE:
        scores = [[each["score"] for each in lines[line]["candidates"]] for lines in (new, old)]
        assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize("has_chunks", [True, False])
def test_only_the_rejected_line_is_asked_for_again(command, monkeypatch, has_chunks):
    if not has_chunks:
        shutil.rmtree("saved/members")
    connect = urllib3.connection_from_url
    flags = "--members members.yaml -src source.txt -output out --candidates_dir saved --details new.jsonl"
    with scripted_endpoint(lambda asked: chat("prices rise")) as server:
        monkeypatch.setattr(
            urllib3, "connection_from_url", lambda _, **options: connect(server.url, **options)
        )
        assert command("translate", "--post_ensemble", *flags.split()).status == 0
    assert [(asked.body["model"], asked.prompt) for asked in server.asked] == [("b", "four")]
    expected = stored(read_json_lines(Path("details.jsonl")))
    expected[3][1] = ("b", "prices rise", True, None)
    assert stored(read_json_lines(Path("new.jsonl"))) == expected
