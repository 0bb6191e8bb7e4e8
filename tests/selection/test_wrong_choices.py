"""Lines on which a plain reading of a method would keep the outlier."""

import itertools
import math

import numpy as np
import pytest

from onmt_postens import PostEnsembleError, select
from onmt_postens.scorers.reasoning import without_reasoning
from tests.helpers import random_lines

LONE_AND_COMMON = [
    ("3.5", "3,5"),
    ("F", "F#"),
    ("=", "≠"),
    ("👎", "👍"),
    ("x", "+"),
    ("not", "never"),
    ("the gate", "a gate"),
    ("1 000", "1000"),
]


@pytest.mark.parametrize("method", ["PostRouge", "PostBleu", "PostChrf", "PostCosB", "PostVmfB", "MajVote"])
@pytest.mark.parametrize("pair", LONE_AND_COMMON)
def test_three_equal_answers_beat_a_lone_one_wherever_it_stands(method, pair):
    for (lone, common), place in itertools.product([pair, pair[::-1]], range(4)):
        line = [common] * 3
        line.insert(place, lone)
        assert select(line, method).text == common


@pytest.mark.parametrize("common", ["yes", ">", "👍"])
def test_a_short_answer_that_most_gave_beats_a_lone_longer_one(common):
    for lone in ("yes indeed", "perhaps"):
        assert select([lone, common, common, "no"], "PostRouge").text == common


def test_votes_and_not_copies_decide_a_blind_tie():
    assert select(["4", "-4", "-4"], "PostRouge", weights=[5, 1, 1]).text == "4"
    assert select(["4", "-4", "-4"], "PostRouge", weights=[2, 1, 1]).text == "4"
    assert select(["4", "-4", "4"], "PostRouge", weights=[1, 5, 1]).text == "-4"


@pytest.mark.parametrize(
    "form",
    [
        "<think>{}</think> {}",
        "<THINKING>\n{}\n</THINKING>\n{}",
        "{}</think>{}",
        "[THINK]{}[/THINK]{}",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
        "analysisThe {}.assistantfinal{}",
        "<think>{}</think><answer>{}</answer>",
    ],
)
@pytest.mark.parametrize("method", ["PostCosB", "PostRouge"])
def test_reasoning_is_left_out_of_the_vote(form, method, caplog):
    thoughts = ["a b c d e f g h i j k l m n o", "a b c d e", "f g h i j", "k l m n o"]
    line = list(map(form.format, thoughts, ["41", "42", "42", "42"]))
    assert select(line, method).text == line[1]
    assert select(line, method, skip_reasoning=True).text == line[1]
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("a <think>x</think> b <think>y</think> c", "a b c"),
        ("<think>cut off before the answer", ""),
        ("analysisThe user wants", ""),
        ("I think <b>so</b>", "I think <b>so</b>"),
        ("Put a <think> tag first", "Put a <think> tag first"),
        ("analysisResult = run(x)", "analysisResult = run(x)"),
        ("<p><analysis>up</analysis></p>", "<p><analysis>up</analysis></p>"),
        ("End with `</think>` here", "End with `</think>` here"),
        ("<analysis>hm</analysis> up", "up"),
        ("analysis shows a rise", "analysis shows a rise"),
    ],
)
def test_what_is_left_without_reasoning(text, answer):
    assert without_reasoning(text).split() == answer.split()


def test_fusion_leaves_a_winner_with_reasoning_whole():
    texts = ["police arrest man", "police arrest old man in paris today", "police hold man in paris"]
    assert select(texts, fuse=True).fused
    line = [f"<think>hm</think> {text}" for text in texts]
    assert select(line, fuse=True).text == select(line).text


@pytest.mark.parametrize("kappa", [30, 100, 1e4, 1e100])
@pytest.mark.parametrize("weight", [1.001, 1.05, 0.999])
def test_a_slightly_heavier_outlier_does_not_win_at_a_large_kappa(kappa, weight):
    line = ["z y x", "ship sinks off crete", "ship sinks near crete", "ship lost off greek coast"]
    found = select(line, "PostVmfB", kappa=kappa, weights=[weight, 1, 1, 1])
    assert found.index == select(line, "PostVmfB", kappa=kappa).index == 1
    assert select(line, "PostVmfB", kappa=kappa, weights=[3, 1, 1, 1]).index == 0


def test_at_the_default_kappa_weights_follow_the_formula():
    weights = [3, 1, 2, 1]
    for line in zip(*(random_lines(30, seed) for seed in range(4)), strict=True):
        cosines = [select(line, weights=np.eye(4)[j] + 1e-12).scores for j in range(4)]
        means = np.average(np.exp(0.69 * (np.array(cosines) - 1)), axis=0, weights=weights)
        expected = [math.log(mean) / 0.69 for mean in means]
        assert select(line, "PostVmfB", weights=weights).scores == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("method", ["PostRouge", "PostCosB"])
def test_case_and_a_final_stop_do_not_split_the_votes_of_a_blind_tie(method):
    assert "-3" in select(["It is 3.", "It is -3.", "it is -3", "It is -3"], method).text


def test_a_few_copies_of_punctuation_do_not_beat_real_texts():
    texts = ["storm shuts schools", "storm shuts the port", "gales close schools", "ferries stay in port"]
    assert select([*texts, "!", "!"], "PostRouge").text in texts


def test_a_misspelt_keyword_is_named_with_the_right_one():
    with pytest.raises(PostEnsembleError, match="no option 'kapa'; did you mean kappa"):
        select(["a", "b", "a"], "PostVmfB", kapa=2)


def test_a_switch_that_is_given_as_text_is_read_as_a_flag_is():
    line = [
        "french police arrest suspect",
        "police arrest suspect in paris",
        "french officers hold man in paris",
    ]
    assert select(line, fuse="yes").fused
    assert not select(line, fuse="no").fused
