"""`compare --scores`."""

import json

import numpy as np
import pytest
from scipy import stats

from tests.evaluation.test_leading_metric import noisy_pool, table
from tests.helpers import assert_refused, read_json_lines, write, write_systems

SYSTEMS = {"a": ["x y", "p", "k"], "b": ["x y", "q r", "l m"], "c": ["z", "q r", "l m"]}
#: a and b have different scores for the same text.
SCORES = {"a": [1, 9, 2], "b": [3, 4, 2], "c": [8, 6, 1]}


def rated(folder, **scores):
    (folder / "scores").mkdir(exist_ok=True)
    write_systems(folder / "scores", **scores)
    return ["--scores", folder / "scores"]


def means(result):
    return {name: row["score"] for name, row in table(result).items()}


@pytest.mark.parametrize(
    ("flags", "baseline", "sums"),
    [
        ([], "c", {"MaxRef": 19, "Max": 15, "Min": 9}),
        (["--lower_is_better"], "b", {"MaxRef": 6, "Max": 9, "Min": 15}),
    ],
)
def test_rows_worked_out_by_hand(command, tmp_path, flags, baseline, sums):
    files = write_systems(tmp_path, **SYSTEMS)
    result = command("compare", *files, *rated(tmp_path, **SCORES), "--method=MajVote", "--json", *flags)
    sums = sums | {"a": 12, "b": 9, "c": 15, "MajVote": 1 + 4 + 2, "Mean": 12}
    assert means(result) == pytest.approx({name: total / 3 for name, total in sums.items()})
    assert (table(result)["a"]["baseline"], table(result)["a"]["score_gain"]) == (baseline, -1)


@pytest.mark.parametrize("lower", [False, True])
def test_methods_get_their_winners_scores_and_scipys_test(command, tmp_path, lower):
    files, _ = noisy_pool(tmp_path, 200)
    scores = np.random.default_rng(0).normal(size=(len(files), 200))
    flags = [
        *rated(tmp_path, **{f"m{n}": own for n, own in enumerate(scores)}),
        *["--lower_is_better"] * lower,
    ]
    row = table(command("compare", *files, *flags, "--baseline=m1", "--json"))["PostChrf"]
    command("select", *files, "--method=PostChrf", "--details", tmp_path / "details.jsonl")
    winners = scores[[line["winner"] for line in read_json_lines(tmp_path / "details.jsonl")], range(200)]
    expected = stats.ttest_rel(winners, scores[1], alternative="less" if lower else "greater").pvalue
    assert (row["score"], row["score_p"]) == pytest.approx((winners.mean(), expected))
    gains = (scores[1] - winners) if lower else (winners - scores[1])
    for key, values in {"score": winners, "score_gain": gains}.items():
        bounds = stats.norm.interval(0.95, values.mean(), stats.sem(values))
        assert (row[f"{key}_low"], row[f"{key}_high"]) == pytest.approx(bounds, abs=0.03)


def test_a_line_with_an_unrated_output_is_left_out_of_every_row_and_metric(command, tmp_path):
    flags = rated(tmp_path, **SCORES | {"b": [3, "NA", 2]}, more=[5, 5, 7])
    flags += ["--extra", write(tmp_path / "more.txt", ["x", "x", "x"])]
    flags += ["--ref", write(tmp_path / "ref", ["x y", "none", "k"]), "--chrf", "--json"]
    result = command("compare", *write_systems(tmp_path, **SYSTEMS), *flags)
    rows = table(result)
    assert [rows["a"][key] for key in ("score", "rouge1", "chrf", "lines")] == [1.5, 100, 100, 2]
    assert (rows["more"]["score"], rows["a"]["baseline"], rows["MaxRef"]["score"]) == (6, "more", 5)
    assert any("Left out 1 of the 3 lines" in note for note in json.loads(result.out)["notes"])


def test_what_cannot_be_judged_is_refused(command, tmp_path):
    files, flags = write_systems(tmp_path, **SYSTEMS), rated(tmp_path, **SCORES)
    assert_refused(command("compare", *files, "--ref", files[0], "--lower_is_better"), "is for --scores")
    for more, cause in [
        (["--fuse"], "--fuse writes new text"),
        (["--metric=bleu"], "cannot both lead"),
        (["--bleu"], "needs the references"),
        (["--byte_limit=75"], "no effect"),
        (["--extra", write(tmp_path / "more.txt", "xyz")], "'more'"),
        (["--output", tmp_path / "scores/a.txt"], "a.txt"),
    ]:
        assert_refused(command("compare", *files, *flags, *more), cause)
    assert_refused(command("compare", *files, *rated(tmp_path, b=["NA"] * 3)), "'b' lacks one on 3 of 3")
    assert_refused(command("compare", *files, *rated(tmp_path, b=[1, 2])), "b.txt has 2 lines")


def test_peoples_scores_of_real_systems(command, shared, tmp_path):
    folder = shared / "data/rated/wmt21-ted-en-de"
    flags = ["--scores", folder / "human", "--method=PostCosB", "--json"]
    files = sorted(folder.glob("systems/*"))
    found = means(command("compare", *files, *flags))
    command("select", *files, "--details", tmp_path / "details.jsonl")
    winners = [line["winner"] for line in read_json_lines(tmp_path / "details.jsonl")]
    human = np.array([np.loadtxt(folder / "human" / file.name) for file in files])
    assert found["Mean"] == pytest.approx(human.mean())
    assert found["PostCosB"] == pytest.approx(human[winners, np.arange(len(winners))].mean())
