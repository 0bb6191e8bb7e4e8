"""The paper's selectors against its formulas, written plainly."""

import math
import random
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.words import VectorTable
from onmt_postens.selection import features
from tests.helpers import build_selector
from tests.tie_rule import best_place

# Lengths around 8 and 16 bytes, where the array code changes its way of comparing words.
WORDS = "a B b é É ß ss abcdefgh abcdefghi abcdefghijklmnop abcdefghijklmnopq abcdefghijklmnopr \0 ?".split()
KNOWN = "a b é ss abcdefgh abcdefghi abcdefghijklmnopq".split()
VECTORS = dict(zip(KNOWN, np.random.default_rng(0).normal(size=(len(KNOWN), 4)), strict=True))
TABLE = VectorTable(KNOWN, np.array(list(VECTORS.values())))
POST_ENSEMBLES = ["PostCosB", "PostVmfB", "PostCosE", "PostVmfE"]

texts = st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join)
lines = st.lists(texts, min_size=1, max_size=7)


def selector(method, **options):
    return build_selector(method, **options, **({"embeddings": TABLE} if method.endswith("E") else {}))


def vector(text, method):
    words = text.casefold().split()
    if method.endswith("B"):
        return Counter(words)
    known = [VECTORS[word] for word in words if word in VECTORS]
    return dict(enumerate(np.mean(known, axis=0))) if known else {}


def cos(a, b):
    norms = math.hypot(*a.values()) * math.hypot(*b.values())
    return sum(value * b.get(key, 0) for key, value in a.items()) / norms if norms else 0.0


def algorithm_1(outputs, method, kappa=0.69):
    """Every candidate's score. Under Eq. 5 its own term is exp(kappa), whatever its words."""
    vectors = [vector(text, method) for text in outputs]
    if "Cos" in method:
        return [sum(cos(s, other) for other in vectors) / len(vectors) for s in vectors]
    return [
        sum(math.exp(kappa * (1 if other is s else cos(s, other))) for other in vectors) / len(vectors)
        for s in vectors
    ]


def invented_pool(count, seed=0):
    generator = random.Random(seed)
    return [
        [
            " ".join(generator.choices(WORDS, k=generator.randint(0, 7)))
            for _ in range(generator.randint(1, 12))
        ]
        for _ in range(count)
    ]


@pytest.mark.parametrize("method", POST_ENSEMBLES)
@given(outputs=lines)
def test_the_winner_is_algorithm_1s(method, outputs):
    selection = selector(method).select(outputs)
    assert selection.index == best_place(outputs, algorithm_1(outputs, method))
    assert selection.text == outputs[selection.index]


@pytest.mark.parametrize("method", POST_ENSEMBLES)
def test_the_scores_are_algorithm_1s_over_many_lines_at_once(method):
    pool = invented_pool(400)
    for outputs, selection in zip(pool, selector(method).select_many(pool), strict=True):
        scores, count = np.array(selection.scores), len(outputs)
        if "Vmf" in method:
            scores = math.exp(0.69) * (1 + (count - 1) * np.exp(0.69 * scores)) / count
        np.testing.assert_allclose(scores, algorithm_1(outputs, method), atol=1e-12)


@pytest.mark.parametrize("method", [*POST_ENSEMBLES, "MajVote", "LexRank"])
def test_a_line_does_not_depend_on_its_neighbours(method):
    pool, chosen = invented_pool(120, seed=1), selector(method)
    assert chosen.best_texts(pool) == [chosen.select(outputs).text for outputs in pool]


def test_sparse_counts_give_what_dense_ones_do(monkeypatch):
    pool = invented_pool(30)
    dense = [selection.scores for selection in selector("PostVmfB").select_many(pool)]
    monkeypatch.setattr(features, "_DENSE_CELLS", 0)
    assert [selection.scores for selection in selector("PostVmfB").select_many(pool)] == dense


@pytest.mark.parametrize("method", [*POST_ENSEMBLES, "MajVote", "LexRank"])
def test_duplicates_vote_ties_go_to_the_first_and_empty_texts_lose(method):
    choose = selector(method).select
    # LexRank scores every group of texts alike, whatever its size.
    assert choose(["b", "é", "é"]).index == (0 if method == "LexRank" else 1)
    assert (choose(["b é", "b ss"]).index, choose(["b ss", "b é"]).index) == (0, 0)
    assert choose(["", " ", "", "\xa0", "?"]).text == "?"
    assert choose(["", " "]).index == 0


def test_counts_are_raw_and_the_winner_is_untouched():
    assert selector("PostCosB").select(["a a b", "a"]).scores[0] == pytest.approx((1 + 2 / 5**0.5) / 2)
    winner = unicodedata.normalize("NFD", " CAFÉ\xa0 Straße\u2028\nnoir")
    selection = selector("PostCosB").select(["tea", winner, "café strasse noir"])
    assert (selection.text, selection.scores) == (winner, pytest.approx([1 / 3, 2 / 3, 2 / 3]))


@given(lines)
def test_majority_vote_counts_equal_texts(outputs):
    selection = build_selector("MajVote").select(outputs)
    votes = [outputs.count(text) for text in outputs]
    earliest = max(range(len(outputs)), key=lambda place: (bool(outputs[place].strip()), votes[place]))
    assert (list(selection.scores), selection.index) == (votes, earliest)


def test_majority_vote_gives_an_n_best_list_one_vote_with_or_without_weights():
    line = [*(Candidate("x", "a", rank=rank) for rank in range(3)), Candidate("y", "b"), Candidate("y", "c")]
    for weights in (None, dict.fromkeys("abc", 1)):
        scores = build_selector("MajVote", weights=weights).select(line).scores
        assert scores == pytest.approx([1 / 3] * 3 + [2 / 3] * 2)


def test_majority_vote_minds_case_but_not_how_a_file_was_saved():
    assert build_selector("MajVote").select(["É a", "é a", "e\u0301\xa0a "]).scores == (1, 2, 2)


@pytest.mark.parametrize(("method", "field"), [("MaxLik", "log_prob"), ("LMRank", "lm_score")])
def test_likelihood_methods_rank_by_their_own_number(method, field):
    def candidate(text, value):
        other = 1 / value  # In the opposite order.
        return Candidate(text, search_score=other, **{"log_prob": other, "lm_score": other, field: value})

    choose = build_selector(method).select
    assert choose([candidate("", -0.1), candidate("a", -3), candidate("b c", -2)]).text == "b c"
    assert choose([candidate("a", -2 - 5e-10), candidate("b", -2)]).text == "a"
    assert choose([candidate("a", -2 - 2e-9), candidate("b", -2)]).text == "b"
    assert choose(["", candidate("a", -math.inf)]).text == "a"
    with pytest.raises(InputError, match=f'candidate 2 .*has no "{field}"'):
        choose([candidate("a", -1), "b"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kappa", [1e3, 1e6, 1e300])
def test_a_large_kappa_is_majority_vote(kappa):
    outputs = ["a b c x", "a b c y", "a b c z", "a b c w", "p q", "p q"]
    assert build_selector("PostVmfB").select(outputs).index == 0
    assert build_selector("PostVmfB", kappa=kappa).select(outputs).index == 4
    # With no two alike, it still finds the closest pair.
    assert build_selector("PostVmfB", kappa=kappa).select(["p", "a b c", "a b d"]).index == 1


def test_a_tiny_kappa_is_the_cosine():
    pool = invented_pool(100)
    assert selector("PostVmfB", kappa=1e-12).best_texts(pool) == selector("PostCosB").best_texts(pool)


def test_vectors_that_cannot_serve_are_reported(caplog):
    selector("PostCosE").select(["x y z", "x y"])
    assert "most words have no vector ('" in caplog.text
    with pytest.raises(InputError, match="the vector of 'a' holds NaN"):
        build_selector("PostCosE", embeddings=VectorTable(["a"], [[math.nan]])).select(["a"])
