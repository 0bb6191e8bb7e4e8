"""`--max_words`, `--max_characters` and `--keep_spans`, under any method."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import Candidate, PostEnsembleError, compare, select
from tests.helpers import assert_refused, read, write, write_systems

TEXTS = st.lists(
    st.lists(st.sampled_from(["a", "bb", "ccc"]), min_size=1, max_size=5).map(" ".join), min_size=3
)


@pytest.mark.parametrize("method", ["PostCosB", "PostChrf", "MajVote", "LexRank", "MaxLik"])
@given(TEXTS, st.integers(1, 4), st.integers(1, 12))
def test_the_best_of_those_that_break_the_fewest_wins(method, texts, words, characters):
    line = [Candidate(text, log_prob=-1.0 / len(text)) for text in texts]
    chosen = select(line, method, max_words=words, max_characters=characters)
    broken = [(len(text.split()) > words) + (len(text) > characters) for text in texts]
    free_scores = select(line, method).scores
    best = max(score for score, own in zip(free_scores, broken, strict=True) if own == min(broken))
    assert (broken[chosen.index], free_scores[chosen.index]) == (min(broken), pytest.approx(best))


@pytest.mark.parametrize(
    ("source", "kept", "lost"),
    [
        ("It costs 1,250.50.", "Es kostet 1.250,5.", "Es kostet 125.050."),
        ("12,400 jobs", "12\u202f400 emplois", "12 000 emplois"),
        ("Page 12", "صفحة ١٢", "صفحة ١٣"),
        ("3.5 tons", "3,5 Tonnen", "35 Tonnen"),
        ("um 14.30 Uhr", "at 14:30", "at 14:03"),
        ("at 14:30", "à 14 h 30", "à 14 h"),
        ("at 10:00", "um 10 Uhr", "um 11 Uhr"),
        ("am 12.03.2020 für 1.000", "on 12/03/2020 for 1000", "on 12/03/2020 for 100"),
        ("1.5 and 1.5", "1,5 und 1,50", "1,5 und 5,1"),
        ("0.500 kg", "0,5 kg", "500 kg"),
        ("1,00,000 or 3.5", "100\u2009000 أو ٣٫٥", "1000 أو ٣٫٥"),
        ("%s and %s", "%s und %s", "%s und"),
        ("See https://a.example/x.", "Siehe https://a.example/x", "Siehe https://a.example/"),
    ],
)
def test_a_lone_text_that_keeps_the_spans_beats_the_majority(source, kept, lost):
    assert select([lost, lost, kept], source=source).text == lost
    assert select([lost, lost, kept], source=source, keep_spans=True).text == kept


def test_a_pattern_says_what_a_span_is():
    line = ["Acme hat 2", "Acme hat 2", "ACME hat zwei"]
    assert select(line, source="ACME has 2", keep_spans=r"\b[A-Z]{2,}\b").index == 2


def test_reasoning_is_not_counted_and_a_cut_text_still_loses():
    assert select(["a b c", "a b c", "<think>x y z</think>a b"], max_words=2).index == 2
    assert select([Candidate("a b", finish_reason="length"), "a b c", "a b c"], max_words=2).index == 1


def test_fusion_keeps_to_them():
    line = [
        "french police arrest suspect",
        "police arrest suspect in paris",
        "french officers hold man in paris",
    ]
    assert len(select(line, fuse=True).text.split()) == 6
    assert len(select(line, fuse=True, max_words=5).text.split()) == 5


def test_the_real_translations(command, shared):
    systems, source = sorted((shared / "faults" / "spans").iterdir()), shared / "faults" / "spans.src"
    result = command("select", *systems, "--src", source, "--keep_spans")
    assert result.out.splitlines()[1:] == read(systems[1])[1:]


def test_the_run_counts_the_lines_where_none_met_them(command, tmp_path):
    long = ["a b c"] * 6000
    systems = write_systems(tmp_path, a=long, b=long, c=["a b"] * 5000 + ["a b d"] * 1000)
    config = write(tmp_path / "c.yaml", ["max_words: 2", "keep_spans: false"])
    result = command("select", *systems, "-config", config)
    assert result.out.splitlines() == ["a b"] * 5000 + ["a b c"] * 1000
    assert "on 1,000 of 6,000 lines" in result.err
    assert_refused(command("select", "--keep_spans", *systems), "put the files first")
    assert_refused(command("select", *systems, "--keep_spans"), "--src")


def test_compare_holds_every_method_to_them():
    rows = compare({"a": ["x y z"] * 3, "b": ["x y z"] * 3, "c": ["x y"] * 3}, ["x y z"] * 3, max_words=2)
    assert {row["length"] for row in rows if row["kind"] == "method"} == {2}


@pytest.mark.parametrize("options", [{"max_words": 0}, {"max_characters": "many"}, {"keep_spans": "(a"}])
def test_mistakes_are_named(options):
    with pytest.raises(PostEnsembleError, match=next(iter(options))):
        select(["a", "b", "a"], source="a", **options)
