"""The eight real checkpoints, against outputs that come from the host's own beam search."""

import pytest

from onmt_postens.metrics.rouge import F, Rouge
from tests.helpers import PAPER_FLAGS, read, read_json_lines

#: The engine, and every how-manieth test line.
CASES = [("auto", 9), ("host", 30), *(pytest.param(*case, marks=pytest.mark.slow) for case in [("auto", 1)])]


@pytest.fixture
def real(shared, translate):
    def call(*flags, step=1):
        sources = read(shared / "data/sumdata/Giga/input.txt")[::step]
        return translate(sorted(shared.glob("models/*.pt")), *PAPER_FLAGS, *flags, lines=sources)

    return call


def assert_matches(found, path, step):
    differing = sum(a != b for a, b in zip(found, read(path)[::step], strict=True))
    assert differing <= 0.005 * len(found), path.name


@pytest.mark.parametrize(("engine", "step"), CASES)
def test_each_model_and_their_post_ensemble(shared, real, tmp_path, engine, step):
    details = tmp_path / "details.jsonl"
    selected = real("--post_ensemble", "--engine", engine, "--details", details, step=step)
    assert_matches(selected, shared / "expected/PostCosB.txt", step)
    columns = list(zip(*(line["candidates"] for line in read_json_lines(details)), strict=True))
    assert len(columns) == 8
    for column in columns:
        stem = shared / "expected" / column[0]["member"]
        assert_matches([each["text"] for each in column], stem.with_suffix(".txt"), step)
        scores = map(float, read(stem.with_suffix(".scores"))[::step])
        far = sum(abs(each["log_prob"] - score) > 2e-3 for each, score in zip(column, scores, strict=True))
        assert far <= 0.005 * len(column)


@pytest.mark.parametrize("rule", ["EnsSum", "EnsMul"])
@pytest.mark.parametrize(("engine", "step"), CASES)
def test_the_runtime_ensembles(shared, real, rule, engine, step):
    found = real("--runtime_ensemble", rule, "--engine", engine, step=step)
    assert_matches(found, shared / f"expected/{rule}.txt", step)


@pytest.mark.slow
def test_fast_costs_little_rouge(shared, real):
    rouge = Rouge([read(shared / "data/sumdata/Giga/task1_ref0.txt")])
    fast, exact = real("--post_ensemble", "--speed", "fast"), read(shared / "expected/PostCosB.txt")
    assert fast != exact
    assert 100 * (rouge.score(exact) - rouge.score(fast))[:, 0, F].mean() < 0.2
