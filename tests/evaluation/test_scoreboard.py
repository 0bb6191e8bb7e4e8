import random

import numpy as np
import pytest
from scipy import stats

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.evaluation.rows import average_rows
from onmt_postens.evaluation.scoreboard import Scoreboard, keep_members
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.evaluation.table_metrics.rouge import RougeMetric
from onmt_postens.files.tables import records
from onmt_postens.scorers.rouge import Rouge
from tests.helpers import build_selector

REFERENCES = ["a b c d", "e f g h"]
# ROUGE-1 F on the two lines: x has 1 and 0.25, y has 0.5 and 1, z has 0.5 and 0.
OUTPUTS = {"x": ["a b c d", "e 1 2 3"], "y": ["a b 1 2", "h g f e"], "z": ["a b 1 2", ""]}
POOL = [[Candidate(texts[line], member) for member, texts in OUTPUTS.items()] for line in range(2)]


def rouge1(rows):
    return {row.name: row.scores[:, 0, 2].tolist() for row in rows}


def test_rows_worked_out_by_hand():
    board = Scoreboard(RougeMetric(Rouge([REFERENCES])))
    vote = board.row("MajVote", build_selector("MajVote").best_texts(POOL))
    rows = [*board.member_rows(POOL), vote, *board.measurement_rows(POOL)]
    assert rouge1(rows) == {
        "x": [1, 0.25],
        "y": [0.5, 1],
        "z": [0.5, 0],
        "MajVote": [0.5, 0.25],
        "MaxRef": [1, 1],
        "Mean": pytest.approx([2 / 3, 1.25 / 3]),
        "Max": [0.5, 1],
        "Min": [0.5, 0],
    }
    table = {row["name"]: row for row in records(board.summarise(rows, "Y"))}
    # Max is one member throughout: x has the better ROUGE-2, but y the better ROUGE-1.
    assert table["Max"]["rouge2"] == table["y"]["rouge2"] < table["x"]["rouge2"]
    assert (table["x"]["rouge1"], table["x"]["rouge1_gain"], table["z"]["length"]) == (62.5, -12.5, 2)
    assert [name for name, row in table.items() if row["rouge1_p"] is not None] == ["x", "z", "MajVote"]


def test_a_member_is_the_top_of_its_list_and_must_answer_every_line():
    pool = [
        [
            Candidate("a b c d", "x", rank=1),
            Candidate("a 1 2 3", "x"),
            Candidate("a", "gone"),
            Candidate("b"),
        ],
        [Candidate("e f 1 2", "x"), Candidate("b")],
    ]
    board = Scoreboard(RougeMetric(Rouge([REFERENCES])))
    assert rouge1(board.member_rows(pool)) == {"x": [0.25, 0.5]}
    assert rouge1(board.measurement_rows(pool))["MaxRef"] == [1, 0.5]


def test_draws_are_averaged_line_by_line_and_nothing_is_scored_twice(monkeypatch):
    rouge, scored = Rouge([REFERENCES]), []
    score = rouge.score
    monkeypatch.setattr(rouge, "score", lambda texts, lines: scored.extend(texts) or score(texts, lines))
    board = Scoreboard(RougeMetric(rouge))
    draws = [board.measurement_rows(keep_members(POOL, members)) for members in ("xz", "yz")]
    averaged = rouge1(map(average_rows, zip(*draws, strict=True)))
    assert (averaged["MaxRef"], averaged["Min"]) == ([0.75, 0.625], [0.5, 0])
    assert sorted(scored) == sorted({text for texts in OUTPUTS.values() for text in texts})


def test_significance_agrees_with_scipy():
    generator = random.Random(1)
    references, first, second = (
        [" ".join(generator.choices("abcdefgh", k=size)) for _ in range(300)] for size in (6, 5, 4)
    )
    board = Scoreboard(RougeMetric(Rouge([references])))
    row, baseline = board.row("first", first), board.row("second", second)
    [record] = records(board.summarise([row], baseline, Resampling(4000)))
    ours, theirs = 100 * row.scores[:, 2, 2], 100 * baseline.scores[:, 2, 2]
    assert record["rougeL_p"] == pytest.approx(stats.ttest_rel(ours, theirs, alternative="greater").pvalue)
    for key, values in {"rougeL": ours, "rougeL_gain": ours - theirs}.items():
        expected = stats.norm.interval(0.95, np.mean(values), stats.sem(values))
        assert (record[f"{key}_low"], record[f"{key}_high"]) == pytest.approx(expected, abs=0.15)


def test_mistakes_are_named():
    board = Scoreboard(RougeMetric(Rouge([REFERENCES])))
    with pytest.raises(InputError, match="EnsSum has 1 lines, but the references have 2"):
        board.row("EnsSum", ["a"])
    with pytest.raises(InputError, match="'w' is none of the rows: x, y, z"):
        board.summarise(board.member_rows(POOL), "w")
