"""Every shape of the same data gives the same figures, or a message that names the cause."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import Candidate, PostEnsembleError, compare, learn, score, select_many, tune
from tests.helpers import random_lines

A, B, REF, REF2 = (random_lines(5, seed, words=list("abcdefgh")) for seed in range(4))
SETS = {"one": REF, "two": REF2}
IDS = list("vwxyz")
FRAME = pd.DataFrame({"a": A, "b": B, "ref": REF, "ref2": REF2}, index=IDS)
SHUFFLED = FRAME.loc[list("zxvyw")]


def transposed(columns):
    return list(map(list, zip(*columns, strict=True)))


def figures(result):
    return [row[key] for row in result for key in ("rouge1", "rouge2")]


def test_a_score_by_hand():
    # 3 of 4 words and of 6 match, and 2 of 3 pairs and of 5.
    found = score(["the cat sat down"], ["the cat sat on a mat"])
    assert (found["rouge1"], found["rouge2"]) == pytest.approx((60, 50), abs=1e-3)


@pytest.mark.parametrize(
    ("outputs", "references"),
    [
        (FRAME[["a", "b"]], FRAME[["ref", "ref2"]]),
        (FRAME[["a", "b"]], SHUFFLED[["ref", "ref2"]]),
        ({"a": FRAME.a, "b": SHUFFLED.b}, {"one": SHUFFLED.ref, "two": FRAME.ref2}),
        (FRAME[["a", "b"]].to_dict(), SHUFFLED[["ref", "ref2"]].to_dict()),
        (FRAME[["a", "b"]].to_dict("records"), SETS),
        (FRAME[["a", "b"]].astype("category"), FRAME[["ref", "ref2"]].astype("string")),
        (FRAME[["a", "b"]].apply(list, axis=1), SHUFFLED[["ref", "ref2"]].apply(list, axis=1)),
        ({"a": iter(A), "b": np.array(B)}, zip(REF, REF2, strict=True)),
        (np.array([A, B]).T, np.array([REF, REF2]).T),
        (transposed([A, B]), transposed([REF, REF2])),
        (
            [{"id": key, "candidates": [row.a, row.b]} for key, row in FRAME.iterrows()],
            {"one": [{"id": key, "text": text} for key, text in SHUFFLED.ref.items()], "two": FRAME.ref2},
        ),
        ({"a": list(map(Candidate, A)), "b": [{"text": text} for text in B]}, SETS),
        (
            [
                [Candidate("z", "a", rank=1), Candidate(a, "a"), Candidate(b, "b")]
                for a, b in transposed([A, B])
            ],
            SETS,
        ),
    ],
)
def test_shapes_agree(outputs, references):
    expected = figures(score({"a": A, "b": B}, {"one": REF, "two": REF2}))
    assert figures(score(outputs, references)) == pytest.approx(expected)


@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 5), st.tuples(*[st.integers(0, 2)] * 2))
def test_lists_are_never_misread_in_silence(systems, sets, count, layouts):
    """By name, by column or by line. Lists that fit as lines are read as lines."""
    words = list("abcdef")
    tables = [
        [random_lines(count, 10 * kind + seed, words) for seed in range(size)]
        for kind, size in enumerate((systems, sets))
    ]
    named = [{f"{kind}{place}": own for place, own in enumerate(table)} for kind, table in enumerate(tables)]
    shaped = [(named[kind], table, transposed(table))[layouts[kind]] for kind, table in enumerate(tables)]
    try:
        found = score(*shaped)
    except PostEnsembleError:
        assert layouts[1] or layouts[0] == 1, "tables, and outputs by line, leave no doubt"
        return
    assert figures(found) == figures(score(*named)) or (layouts[0] == 1 and count in (1, systems))


def test_texts_are_texts_beside_files_so_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("yes", "no"):
        Path(name).touch()
    assert score(["yes", "no"], ["yes", "yes"])["rouge1"] == 50


def test_a_line_may_have_fewer_references():
    blank = score(A, {"one": REF, "two": ["", *REF2[1:]]})
    for missing in (None, float("nan"), pd.NA):
        assert figures(score(A, {"one": REF, "two": [missing, *REF2[1:]]})) == figures(blank)
    assert figures(score(A, [REF[0], *transposed([REF, REF2])[1:]])) == figures(blank)
    assert "nrefs:var" in blank["signature"]


@pytest.mark.parametrize(
    ("outputs", "references", "cause"),
    [
        ("a b", "a c", "outputs: found one string"),
        (FRAME, "ref", "references: found one string.*column itself"),
        (Path("out.txt"), REF, "a file's lines"),
        ([Path("out.txt")], REF[:1], "the file's lines"),
        (A, None, "needs `references`"),
        ([], [], "outputs is empty"),
        (FRAME.a[:0], FRAME.ref[:0], "empty"),
        (set(A), REF, "found a set"),
        (7, REF, "found 7"),
        (A, REF[:4], "outputs has 5 lines, but references has 4"),
        ({"a": A, "b": B[:4]}, REF, r"outputs\['b'\] has 4"),
        ([A, B], REF, "outputs has 2 lines.*a list for each line"),
        ([A, B], [REF, REF2], "each may be"),
        (A, [REF, REF2], "each may be"),
        (transposed([A, B]), transposed([REF, REF2])[:4], "has 5 lines, but references has 4"),
        (A[:2], [REF[:2], REF2[:2]], "2 lists of 2"),
        (pd.Series(A[:2]), {0: REF[:2], 1: REF2[:2]}, "seem to be the lines' ids"),
        ({"x": ["a"], "y": ["b"]}, {"x": ["a"], "y": ["c"]}, "its keys x, y"),
        (FRAME.a, FRAME.ref.reset_index(drop=True), "lacks 'v'.*also has 0"),
        (FRAME.a.to_dict(), FRAME.ref[:4].to_dict(), "lacks 'z'"),
        (FRAME.a.set_axis(list("vvxyz")), FRAME.ref.set_axis(list("xvvyz")), "repeats the ids 'v'"),
        ({"a": FRAME.a, "b": B}, SHUFFLED.ref, r"outputs\['b'\] has no index"),
        (A, {"source": B, "reference": REF}, "'source' would count as a reference"),
        (A, [{"id": "1", "reference": text} for text in REF], "'id' would count as a reference"),
        ({"source": A, "b": B}, REF, "'source' looks like no system"),
        ([{"id": "1", "b": text} for text in B], REF, "'id' looks like no system"),
        (FRAME[["a", "a"]], REF, "2 columns named 'a'"),
        (FRAME.a.where(FRAME.index != "x"), REF, r"outputs\['x'\] is nan.*fillna"),
        ([["a", None]] * 5, REF, r"outputs\[0\]\[1\] is None"),
        ({"a": A, "n": range(5)}, REF, r"outputs\['n'\]\[0\] is 0.*dtype=str"),
        (A, np.arange(5.0), r"references\[0\] is 0.0"),
        ([text.encode() for text in A], REF, "no text"),
        (A, [[text.split()] for text in REF], "give one string"),
        ([["a", "b"], ["c"]], REF[:2], r"outputs\[1\] has no text of the system '2'"),
    ],
)
def test_what_could_be_misread_is_refused(outputs, references, cause):
    with pytest.raises(PostEnsembleError, match=cause):
        score(outputs, references)


@pytest.mark.parametrize(
    ("outputs", "references", "warning"),
    [
        (A, [text.split() for text in REF], "if they are tokens"),
    ],
)
def test_what_is_likely_right_gets_a_warning(outputs, references, warning, caplog):
    score(outputs, references)
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: learn(FRAME[["a", "b"]], scores={"a": range(5)}), "no column for b"),
        (lambda: learn({"a": A}, scores={"a": list("12345")}), r"scores\['a'\]\[0\] is '1'"),
        (lambda: learn({"a": A}, scores={"a": [np.inf] * 5}), "finite"),
        (lambda: learn({"a": A, "b": B}, scores=[[1, 2, 3]] * 5), "3 numbers for 2 candidates"),
        (lambda: learn({"a": A, "b": B}, scores=[{"a": 1}] * 5), "nothing for b"),
        (lambda: learn([[Candidate("x", "a")] * 2] * 5, scores={"a": [1] * 5}), "one number for 2"),
        (lambda: learn({"a": A}, REF, scores={"a": range(5)}), "leave out `references`"),
        (lambda: learn({"a": A}, REF, docs=[1, 1, None, 2, 2]), r"docs\[2\]"),
        (lambda: learn({"a": A}, REF, sources=FRAME), "several entries a line"),
        (lambda: learn({"a": A}, REF, outside_scores=FRAME), "dict by name"),
        (lambda: tune({"a": A}, REF, outside_scores={"qe": FRAME}), "no effect"),
        (lambda: tune({"a": A}, REF, "MaxLik"), "takes no weights"),
        (lambda: tune({"a": A}, REF, fuse=True), "no option 'fuse'"),
        (lambda: score(A, ref=REF), "give `references`"),
        (lambda: score(A, REF, blue=True), "did you mean bleu"),
        (lambda: score(A, REF, bleu="sure"), "bleu: expected a valid boolean"),
        (lambda: score(A, REF, bleu_tokenizer="zh"), 'metric="bleu"'),
        (lambda: score(A, REF, rouge_tokens="unicode", backend="pyrouge"), 'drop `backend="pyrouge"`'),
        (lambda: select_many(FRAME.melt(var_name="system", value_name="text")), "a row for each candidate"),
        (lambda: compare({"a": A}, REF, extra={"a": B}), "extra: 'a' needs a name"),
        (lambda: compare({"a": A}, scores={"a": range(5)}, fuse=True), "make it with select_many"),
        (lambda: compare({"a": A}, REF, paired_test="ar"), 'add `metric="bleu"`'),
        (lambda: compare({"a": A}, REF, resamples=1), "resamples: .*100"),
        (lambda: compare({"a": A}, REF, min_gain=1), "`min_gain` has no effect without `fuse=True`"),
    ],
)
def test_mistakes_name_arguments(call, cause):
    with pytest.raises(PostEnsembleError, match=cause) as raised:
        call()
    assert "--" not in str(raised.value)


def test_numbers_go_by_name_where_they_have_one():
    table = pd.DataFrame({0: A, 1: B})
    for given_by_line in ({1: -1, 0: -2}, {"1": -1, "0": -2}, [-2, -1], pd.Series([-2, -1], [7, 8])):
        assert [each.text for each in select_many(table, "MaxLik", log_probs=[given_by_line] * 5)] == B


def test_select_many_joins_a_table_and_its_sources():
    def nearest_to_source(lines, sources):
        return [[float(text == source) for text in line] for line, source in zip(lines, sources, strict=True)]

    wanted = random.Random(0).choices(["a", "b", "ref"], k=5)
    sources = pd.Series([FRAME.loc[key, name] for key, name in zip(IDS, wanted, strict=True)], IDS)
    found = select_many(
        FRAME[["a", "b", "ref"]].set_axis(list("abc"), axis=1),
        sources=sources[::-1],
        utility=nearest_to_source,
    )
    assert list(pd.DataFrame(found)["text"]) == list(sources)
    assert score(found, sources)["rouge1"] == pytest.approx(100)
    assert select_many(FRAME[:0]) == []
