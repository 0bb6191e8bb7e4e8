"""The eight real checkpoints, against outputs that come from the host's own beam search."""

import pytest

from onmt_postens.scorers.rouge import F, Rouge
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
    assert found == read(path)[::step], path.name


@pytest.mark.parametrize(("engine", "step"), CASES)
def test_each_model_and_their_post_ensemble(shared, real, tmp_path, engine, step):
    details = tmp_path / "details.jsonl"
    selected = real("--post_ensemble", "--engine", engine, "--details", details, step=step)
    lines = [line["candidates"] for line in read_json_lines(details)]
    for line, ours, expected in zip(
        lines, selected, read(shared / "expected/PostCosB.txt")[::step], strict=True
    ):
        scores = {each["text"]: each["score"] for each in line}
        assert scores[ours] == pytest.approx(scores[expected], abs=1e-9)
    columns = list(zip(*lines, strict=True))
    assert len(columns) == 8
    for column in columns:
        stem = shared / "expected" / column[0]["member"]
        assert_matches([each["text"] for each in column], stem.with_suffix(".txt"), step)
        scores = map(float, read(stem.with_suffix(".scores"))[::step])
        assert [each["log_prob"] for each in column] == pytest.approx(list(scores), abs=2e-3)


@pytest.mark.parametrize("rule", ["EnsSum", "EnsMul"])
@pytest.mark.parametrize(("engine", "step"), CASES)
def test_the_runtime_ensembles(shared, real, rule, engine, step):
    found = real("--runtime_ensemble", rule, "--engine", engine, step=step)
    assert_matches(found, shared / f"expected/{rule}.txt", step)


@pytest.mark.slow
def test_with_no_flags_the_post_ensemble_is_whole_and_beats_its_members(shared, translate, tmp_path):
    data, details = shared / "data/sumdata/Giga", tmp_path / "details.jsonl"
    models, rouge = sorted(shared.glob("models/*.pt")), Rouge([read(data / "task1_ref0.txt")])
    found = translate(models, "--post_ensemble", "--details", details, lines=read(data / "input.txt"))
    assert len(found) == 1951
    assert not any("<unk>" in text for text in found)
    for line in read_json_lines(details):
        are_cut = [each.get("finish_reason") == "length" for each in line["candidates"]]
        assert all(are_cut) or not are_cut[line["winner"]]
    assert 100 * rouge.score(found)[:, 0, F].mean() >= 27.9


@pytest.mark.slow
def test_fast_costs_little_rouge(shared, real):
    rouge = Rouge([read(shared / "data/sumdata/Giga/task1_ref0.txt")])
    fast, exact = real("--post_ensemble", "--speed", "fast"), read(shared / "expected/PostCosB.txt")
    assert fast != exact
    assert 100 * (rouge.score(exact) - rouge.score(fast))[:, 0, F].mean() < 0.2
