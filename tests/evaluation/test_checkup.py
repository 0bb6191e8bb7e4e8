"""`compare` without references."""

import json

import pytest

from onmt_postens import Candidate, compare, select_many
from tests.helpers import assert_refused, random_lines, write, write_systems
from tests.report_pages import cells

LINES = 40


@pytest.fixture
def members():
    sound = {
        name: [f"{line} ." for line in random_lines(LINES, seed=seed)] for seed, name in enumerate("abcd")
    }
    return sound | {
        "twin": sound["b"],
        "stuck": ["Sorry ."] * LINES,
        "silent": [""] * 10 + [f"a text of its own, number {n} ." for n in range(LINES - 10)],
        "short": [f"w{n}" for n in range(LINES)],
        "echo": [f"source {n} ." for n in range(LINES)],
    }


def test_each_flaw_is_named_and_no_sound_member(members):
    checked = compare(members, sources=members["echo"])
    assert checked.notes[:-2] == [
        "twin is a copy of b on 100% of the lines, so that system votes twice; leave one out.",
        "stuck writes one and the same text on 100% of the lines.",
        "silent is empty on 25% of the lines.",
        "short is cut off, or is short and lacks its final punctuation, on 100% of the lines.",
        "echo only repeats the source on 100% of the lines.",
    ]
    assert (checked["b"]["closest"], checked["b"]["same"], checked["b"]["sole_wins"]) == ("twin", 100, 0)
    winners = [each.text for each in select_many(list(zip(*members.values(), strict=True)))]
    for name, texts in members.items():
        assert checked[name]["wins"] == pytest.approx(100 * sum(map(str.__eq__, texts, winners)) / LINES)


def test_a_reported_cut_counts():
    lines = [[Candidate(f"x {n}", "a", finish_reason="length"), Candidate(f"y {n}", "b")] for n in range(9)]
    assert [row["cut_off"] for row in compare(lines)] == [100, 0]


def test_a_copy_is_named_with_references_too(members):
    assert any(
        note.startswith("twin is a copy of b") for note in compare(members, members["a"], "PostCosB").notes
    )


def test_real_systems_are_found_sound(command, shared):
    folder = shared / "data" / "rated" / "wmt21-ted-en-de"
    result = command("compare", *sorted(folder.glob("systems/*")), "--src", folder / "src.txt", "--json")
    assert json.loads(result.out)["notes"][0].startswith("No member is a copy")


def test_what_needs_references_is_refused(command, members, tmp_path):
    systems = write_systems(tmp_path, **members)
    for flags in (["--bleu"], ["--baseline", "a"], ["--extra", write(tmp_path / "x", members["a"])]):
        assert_refused(command("compare", *systems, *flags), f"{flags[0]} needs --ref")
    assert_refused(command("compare", systems[0]), "no two members")


@pytest.mark.slow
def test_the_report(opened, members, tmp_path):
    page = opened(*write_systems(tmp_path, **members), references=None)
    assert "twin is a copy of b" in page.inner_text("#verdict")
    assert [row[0] for row in cells(page, "scores")][-len(members) :] == list(members)
    assert page.locator("#likeness").is_visible()
    assert not page.locator("#curve").is_visible()
    page.click("#next")
    assert members["b"][1] in page.inner_text("#candidates")
    assert "Missed" not in page.inner_text("#line")


def test_in_a_vote_on_answers_all_who_gave_the_answer_win():
    replies = {"a": ["So 0"] * 2, "b": ["It is 0.0", "It is 1"], "c": ["We get 2", "We get 0"]}
    assert [row["wins"] for row in compare(replies, answers=True)] == [100, 50, 50]
