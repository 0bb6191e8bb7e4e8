"""Outputs whose lines are out of step with their references."""

import random

import pytest

import onmt_postens
from onmt_postens import PostEnsembleError, score
from onmt_postens.evaluation.alignment import refuse_shifted_lines
from onmt_postens.files.lines import read_lines
from onmt_postens.scorers.settings import RougeSettings
from tests.helpers import assert_refused, random_lines, write, write_systems

WORDS = [f"word{number}" for number in range(3000)]
REFERENCES = random_lines(60, words=WORDS)
#: Each has its reference's words but the first, and one more.
OUTPUTS = [" ".join([*line.split()[1:], "so"]) for line in REFERENCES]
OUT_OF_STEP = {
    "a title": ["Run 4", *OUTPUTS[:-1]],
    "a lost line": [*OUTPUTS[:30], *OUTPUTS[31:], "end"],
    "two best": [line for line in OUTPUTS[:30] for _ in range(2)],
    "reversed in blocks": [OUTPUTS[number // 10 * 10 + 9 - number % 10] for number in range(60)],
}


def test_a_wholly_other_order_is_noticed():
    references = random_lines(900, words=WORDS)
    assert score(random_lines(900, words=WORDS, seed=5), references)["rouge1"] < 1
    with pytest.raises(PostEnsembleError, match="unsorted is out of step"):
        score({"unsorted": sorted(references, key=len)}, references)


@pytest.mark.parametrize("name", ["score", "compare", "tune"])
@pytest.mark.parametrize("lines", OUT_OF_STEP.values(), ids=OUT_OF_STEP)
def test_lines_out_of_step_are_refused(command, tmp_path, name, lines):
    *sound, odd = write_systems(tmp_path, a=OUTPUTS, b=OUTPUTS, odd=lines)
    flags = ["--ref", write(tmp_path / "ref", REFERENCES), "--output", tmp_path / "result.json"]
    flags += [] if name == "score" else ["--method", "PostCosB"]
    assert command(name, *sound, *flags).status == 0
    assert_refused(command(name, *sound, odd, *flags), "odd", "out of step", "--input_format text")
    assert command(name, *sound, odd, *flags, "--input_format", "text").status == 0


def test_a_system_that_is_only_bad_is_not_out_of_step():
    generator = random.Random(0)
    for seed in range(1, 40):
        words = WORDS[: generator.choice([10, 40, 200])]
        assert score(random_lines(40, seed, words), random_lines(40, 0, words))["rouge1"] < 60
    assert score([REFERENCES[3]] * 60, REFERENCES)["rouge2"] == pytest.approx(100 / 60)


@pytest.mark.parametrize(
    ("systems", "reference"),
    [
        ("gigaword-*/*", "../sumdata/Giga/task1_ref0.txt"),
        ("xsum-samples/systems/*", "xsum-samples/ref.txt"),
        ("cnndm/systems/*", "cnndm/ref.txt"),
        ("wmt22-de-en/systems/*", "wmt22-de-en/ref.A.txt"),
    ],
)
def test_real_pools_are_in_step_until_they_are_shifted(shared, systems, reference):
    pools = shared / "data/pools"
    outputs = [(path.name, list(read_lines(path))) for path in sorted(pools.glob(systems))]
    references = list(read_lines(pools / reference))
    refuse_shifted_lines(outputs, references, RougeSettings())
    shifted = [(name, ["title", *lines[:-1]]) for name, lines in outputs]
    with pytest.raises(PostEnsembleError, match="out of step"):
        refuse_shifted_lines(shifted, references, RougeSettings())


def test_short_answers_that_are_often_wrong_are_in_step():
    for seed in range(20):
        generator = random.Random(seed)
        years = [generator.randint(1900, 1960) for _ in range(200)]
        guesses = [year + generator.randint(-3, 3) for year in years]
        right = 100 * sum(map(int.__eq__, years, guesses)) / len(years)
        figures = onmt_postens.score(list(map(str, guesses)), list(map(str, years)))
        assert figures["rouge1"] == pytest.approx(right)
