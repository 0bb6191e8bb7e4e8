"""`--metric accuracy` in `score`, `compare` and `learn`."""

import json
import random
from collections import Counter

import numpy as np
import pytest

from onmt_postens import PostEnsembleError, compare, learn, score, select_many
from tests.helpers import assert_refused, read_json_lines, write, write_systems
from tests.math_judge import judged_replies


@pytest.mark.parametrize(
    ("text", "reference", "is_right"),
    [
        ("So she makes $18.", "She sells 9 eggs, at 2 each.\n#### 18", True),
        ("So she makes $2.", "She sells 9 eggs, at 2 each.\n#### 18", False),
        ("The answer is 0.5", r"Hence $\boxed{\frac12}$, by step 3.", True),
        ("The answer is 5", r"5\text{ cm}", True),
        ("Apollo 11", "apollo 11", True),
        ("Gemini 11", "Apollo 11", False),
        ("<think>The answer is 3</think>4", "3", False),
        ("3 apples are red, and so the answer is 5", "3", False),
        ("The answer is Gemini 11", "Apollo 11", False),
        ("", "0", False),
    ],
)
def test_a_text_is_right_if_its_answer_is_the_references(text, reference, is_right):
    assert score([text], [reference], metric="accuracy")["accuracy"] == 100 * is_right


def test_the_options_that_find_answers_apply_to_the_metric(command, tmp_path):
    (system,) = write_systems(tmp_path, a=["[1] of 9", "[2] of 9", "[0] of 3", "[4] of 9"])
    flags = [system, "--ref", write(tmp_path / "ref", "1234"), "--format", "json"]
    (by_pattern,) = json.loads(
        command("score", *flags, "--metric", "accuracy", "--answer_pattern", r"\d").out
    )
    (by_first,) = json.loads(command("score", *flags, "--answers", "--answer_pattern", r"\[(\d)").out)
    assert (by_pattern["accuracy"], by_first["accuracy"]) == (25, 75)
    assert "rouge1" not in by_first
    assert_refused(command("score", *flags, "--answer_field", "a"), "--metric accuracy")


@pytest.fixture(scope="module")
def quiz():
    """By member, its answers; and the right ones. The last member is the best."""
    draw = random.Random(0)
    right = [draw.randrange(100) for _ in range(300)]
    skills = {"poor": 0.4, "fair": 0.5, "good": 0.6, "fine": 0.65, "best": 0.75}
    said = {
        name: [each if draw.random() < skill else each + draw.randint(1, 9) for each in right]
        for name, skill in skills.items()
    }
    return said, right


def replies_of(said):
    return {name: [f"After 2 steps, the answer is {each}." for each in own] for name, own in said.items()}


def one_by_one(answers, lead):
    """The winner and the calls, with the rule written out."""
    for calls in range(1, len(answers) + 1):
        (winner, first), (_, second), *_ = [*Counter(answers[:calls]).most_common(), (None, 0)]
        if first - second >= lead:
            break
    return winner, calls


def test_compare_shows_the_models_the_vote_and_each_lead(quiz):
    said, right = quiz
    rows = compare(replies_of(said), list(map(str, right)), metric="accuracy")
    assert [row["name"] for row in rows if row["kind"] == "method"] == [
        "MajVote",
        *(f"Lead {n}" for n in range(1, 5)),
    ]
    assert rows["best"]["accuracy"] == pytest.approx(100 * np.equal(said["best"], right).mean())
    for name, lead in (("MajVote", 9), ("Lead 1", 1), ("Lead 2", 2), ("Lead 3", 3)):
        winners, calls = zip(
            *(one_by_one(line, lead) for line in zip(*said.values(), strict=True)), strict=True
        )
        assert rows[name]["accuracy"] == pytest.approx(100 * np.equal(winners, right).mean())
        assert rows[name]["calls"] == pytest.approx(np.mean(calls))
    assert rows["MajVote"]["accuracy_p"] < 0.05
    assert "Accuracy" in rows.report()


def test_learn_fits_a_vote_that_asks_the_best_member_first(command, quiz, tmp_path):
    said, right = quiz
    systems, selector = write_systems(tmp_path, **replies_of(said)), tmp_path / "selector.json"
    references = ["--ref", write(tmp_path / "ref", map(str, right))]
    learned = command("learn", *systems, *references, "--metric", "accuracy", "--output", selector)
    assert "--stop_at_lead asks: best 1.00" in learned.out

    shown = command("compare", *systems, *references, "--selector", selector, "--format", "json")
    rows = {row["name"]: row["accuracy"] for row in json.loads(shown.out)["rows"]}
    assert rows["Lead 1"] == rows["best"] < rows["MajVote"] < rows["Learned"]
    for again in ([], ["--answers"]):
        command("select", *systems, "--selector", selector, *again, "--output", tmp_path / "out.jsonl")
        answers = [int(record["answer"]) for record in read_json_lines(tmp_path / "out.jsonl")]
        assert 100 * np.equal(answers, right).mean() == pytest.approx(rows["Learned"])


def test_a_selector_cannot_hold_a_function(quiz):
    said, right = quiz
    with pytest.raises(PostEnsembleError, match="cannot hold a function"):
        learn(replies_of(said), list(map(str, right)), answers=lambda text: text[-3:])


@pytest.mark.slow
def test_real_replies_by_math_verify(shared):
    replies, right, verdicts = judged_replies(shared)
    ours = score(replies, right, metric="accuracy")
    assert [row["accuracy"] for row in ours] == pytest.approx(100 * verdicts.mean(axis=0), abs=1)
    for options in ({"answers": True}, {"answer_field": "answer"}):
        winners = [each.index for each in select_many(zip(*replies.values(), strict=True), **options)]
        assert verdicts[range(len(right)), winners].mean() >= 0.675
