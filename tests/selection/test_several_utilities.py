"""`--utility given=SCORE`, and several utilities together."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from onmt_postens import Candidate, PostEnsembleError, learn, select, select_many
from tests.helpers import assert_refused, write, write_systems

TEXTS, REWARDS = ["a cat", "a cat", "the dog"], [0.1, 0.2, 0.9]


def saved(kind, folder):
    """The flags that read the texts and their rewards, saved in that way."""
    pairs = list(zip(TEXTS, REWARDS, strict=True))
    if kind == "folder":
        (folder / "reward").mkdir()
        write_systems(folder / "reward", **{f"s{n}": [each] for n, each in enumerate(REWARDS)})
        systems = write_systems(folder, **{f"s{n}": [each] for n, each in enumerate(TEXTS)})
        return [*systems, "--outside_scores", folder / "reward"]
    if kind == "table":
        rows = ["id,model,text,reward", *(f"7,m{reward},{text},{reward}" for text, reward in pairs)]
        return [
            write(folder / "a.csv", rows),
            *"--id_field id --text_field text --member_field model".split(),
        ]
    if kind == "records":
        records = [{"id": 1, "text": text, "reward": reward} for text, reward in pairs]
        return [write(folder / f"{n}.jsonl", [json.dumps(each)]) for n, each in enumerate(records)]
    if kind == "lists by id":
        records = [{"id": 1, "samples": TEXTS[at:], "reward": REWARDS[at:]} for at in (0, 1)]
        return [write(folder / "a.jsonl", map(json.dumps, records)), "--text_field=samples", "--id_field=id"]
    if kind == "lists":
        record = {"samples": TEXTS, "reward": REWARDS}
        return [write(folder / "a.jsonl", [json.dumps(record)]), "--text_field", "samples"]
    line = [
        {"text": text, **({"reward": reward} if kind == "key" else {kind: {"reward": reward}})}
        for text, reward in pairs
    ]
    return [write(folder / "a.jsonl", [json.dumps(line)])]


@pytest.mark.parametrize(
    "kind", ["folder", "table", "records", "lists", "lists by id", "key", "outside_scores"]
)
def test_the_highest_given_score_wins_however_it_is_saved(command, tmp_path, kind):
    result = command("select", *saved(kind, tmp_path), "--utility", "given=reward", "--output_format", "text")
    assert result.out == "the dog\n"


def test_a_missing_score_is_refused_and_an_unused_one_is_named(command, tmp_path):
    flags = saved("key", tmp_path)
    assert_refused(command("select", *flags, "--utility", "given=rewards"), 'no number "rewards"')
    assert_refused(command("select", *flags, "--utility", "given=reward", "--fuse"), "no given score")
    assert "--utility given=reward" in command("select", *flags).err


def test_a_list_of_scores_that_is_out_of_step_with_its_texts_is_refused(command, tmp_path):
    record = {"samples": ["low", None, "high", "middle"], "reward": [0.1, 0, 0.9, 0.5]}
    flags = [write(tmp_path / "a.jsonl", [json.dumps(record)]), "--text_field", "samples"]
    assert_refused(command("select", *flags, "--utility", "given=reward"), '4 of "reward" for 3')


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-300, 0)), min_size=2, max_size=7))
def test_several_go_by_their_mean_rank(scores):
    line = [
        Candidate(f"text {n}", log_prob=own, outside_scores={"a": a}) for n, (a, own) in enumerate(scores)
    ]
    ranks = rankdata(scores, axis=0).mean(axis=1)
    found = select(line, utility=["given=a", "given=log_prob"]).scores
    assert found == pytest.approx((ranks - 0.5) / len(line))


def test_a_kernel_and_a_reranker_together():
    def shortest(lines, _sources):
        return [[-len(text) for text in texts] for texts in lines]

    line = [
        "the cat sat on the mat",
        "the cat sat on the mat today",
        "the cat sat on a mat",
        "dog",
        "a cat sat on the mat now",
    ]
    assert [select(line, utility=each).index for each in ("chrf", shortest)] == [1, 3]
    ranks = sum(rankdata(select(line, utility=each).scores) for each in ("chrf", shortest))
    assert ranks[select(line, utility=["chrf", shortest]).index] == ranks.max()


def test_learn_weighs_each_and_the_file_asks_for_them_in_any_order(tmp_path):
    draw = random.Random(0)

    def candidate(member):
        scores = {name: draw.random() for name in ("good", "bad")}
        return {"text": f"w{draw.randrange(99)} x", "member": member, **scores}

    lines = [list(map(candidate, "abcd")) for _ in range(160)]
    merits = np.array([[each["good"] - each["bad"] for each in line] for line in lines])
    learned = learn(lines[:100], scores=merits[:100].tolist(), utility=["given=good", "given=bad"])
    learned.save(selector := tmp_path / "s.json")
    chosen = select_many(lines[100:], selector=selector, utility=["given=bad", "given=good"])
    assert np.mean([each.index for each in chosen] == merits[100:].argmax(axis=1)) > 0.9
    with pytest.raises(PostEnsembleError, match=r"given=good.*given=bad.*not with given=good"):
        select_many(lines, selector=selector, utility="given=good")
