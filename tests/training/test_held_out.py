"""The table that `train` and `distill` end with."""

import pytest

from onmt_postens import Candidate, select
from onmt_postens.ensemble import Answer
from onmt_postens.training.held_out import held_out_table
from tests.helpers import random_lines


@pytest.mark.parametrize("name", ["seed01", "gold", "the validation targets"])
@pytest.mark.parametrize("every_member", [True, False], ids=["train", "distill"])
def test_a_member_that_is_always_right_is_not_taken_for_the_reference(caplog, name, every_member):
    targets = random_lines(60)
    rows = zip(targets, random_lines(60, seed=1), random_lines(60, seed=2), strict=True)
    lines = [list(map(Candidate, row, [name, "seed02", "seed03"])) for row in rows]
    answers = [Answer("source", line, select(line)) for line in lines]
    pairs = [("source", target) for target in targets]
    table = held_out_table(answers, {"PostCosB": answers}, pairs, "chrf", every_member=every_member)
    assert (table.rows[0]["name"], table.rows[0]["chrf"]) == (name, pytest.approx(100))
    assert not caplog.records
