"""The kernels beyond the paper's, and unequal votes, against their definitions."""

import math

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import Candidate, PostEnsembleError, select
from onmt_postens.scorers.rouge import F, Rouge
from tests.helpers import require_extra, write

TEXTS = st.lists(
    st.sampled_from("police arrests arrested the man u.s. in , rain".split()), min_size=1, max_size=7
).map(" ".join)
LINES = st.lists(TEXTS, min_size=2, max_size=6)


@given(LINES)
def test_postrouge_is_the_mean_rouge_against_each_candidate(line):
    line = [f"{text} two words" for text in line]  # Shorter answers have a rule of their own.
    expected = [Rouge([line]).score([text] * len(line))[:, :2, F].mean() for text in line]
    assert select(line, "PostRouge").scores == pytest.approx(expected)


@given(LINES)
def test_postchrf_is_the_mean_of_sacrebleus_chrf(line):
    expected = [
        np.mean([sacrebleu.sentence_chrf(text, [other]).score for other in line]) / 100 for text in line
    ]
    assert select(line, "PostChrf").scores == pytest.approx(expected, abs=1e-5)


def test_f_beta_trades_precision_for_recall():
    line = ["a b", "a b c d e f", "a b g h i j", "a b c d"]
    assert [select(line, "PostRouge", f_beta=beta).text for beta in (0.2, 5)] == ["a b", "a b c d e f"]


def test_a_users_own_function(tmp_path):
    code = write(tmp_path / "mine.py", ["def near(a, b):", "    return -abs(len(a) - len(b))"])
    line = ["x", "xxxxxxxxx", "yyyy"]
    assert select(line, "PostCustom", similarity=f"{code}:near").scores == pytest.approx(
        [-11 / 3, -13 / 3, -8 / 3]
    )
    assert select(line, "PostCustom", similarity=lambda text, other: len(text)).text == "xxxxxxxxx"
    for function, cause in (
        (lambda a, b: 1 / 0, "ZeroDivisionError"),
        (lambda a, b: None, "returned None"),
        (f"{code}:far", "defines no far"),
    ):
        with pytest.raises(PostEnsembleError, match=cause):
            select(line, "PostCustom", similarity=function)


@pytest.mark.slow
def test_sentence_embeddings_see_paraphrases():
    require_extra("sentence", "sentence_transformers")
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    line = ["a recipe for soup", "stocks plunge", "share prices tumble", "equities fall sharply"]
    selection, vectors = select(line, "PostSent", sentence_model=name), SentenceTransformer(name).encode(line)
    assert selection.scores == pytest.approx((vectors @ vectors.T).mean(axis=1), abs=1e-5)
    assert select(line).index == 0 != selection.index


@pytest.mark.parametrize("method", ["PostCosB", "PostRouge", "PostChrf", "PostBleu", "MajVote"])
@given(line=LINES, data=st.data())
def test_a_weight_of_n_is_n_copies(method, line, data):
    weights = data.draw(st.lists(st.integers(1, 3), min_size=len(line), max_size=len(line)))
    copies = [text for text, weight in zip(line, weights, strict=True) for _ in range(weight)]
    assert select(line, method, weights=weights).text == select(copies, method).text


def test_a_member_without_a_vote_wins_only_if_the_others_are_empty():
    assert select(["a b", "a", "b"], weights=[0, 1, 1]).text == "a"
    assert select(["a b", "", ""], weights=[0, 1, 1]).text == "a b"


@pytest.mark.parametrize("temperature", [0.5, 1, 4])
def test_an_n_best_list_shares_one_vote_by_tempered_probability(temperature):
    line = [
        Candidate("x", "a", -2.0, 0, length=2),
        Candidate("y", "a", -9.0, 1, length=3),
        Candidate("z", "b", -50.0),
    ]
    first = 1 / (1 + math.exp((-3 + 1) / temperature))
    assert select(line, pool_temperature=temperature).scores == pytest.approx(
        [first / 2, (1 - first) / 2, 1 / 2]
    )


def test_samples_share_their_members_vote_equally():
    samples = [Candidate(text, "a", -9.0 * rank, rank, sampled=True) for rank, text in enumerate("xyy")]
    assert select([*samples, Candidate("z", "b")]).scores == pytest.approx([1 / 6, 2 / 6, 2 / 6, 1 / 2])


@pytest.mark.parametrize("method", ["PostCosB", "PostRouge", "MajVote"])
def test_agreement_is_the_winners_mean_cosine_with_the_others(method):
    assert select(["a b", "a b", "a c", "d e"], method).agreement == pytest.approx((1 + 0.5 + 0) / 3)
    assert select(["a"], method).agreement is None
