"""The n-gram counter, through the metrics and kernels that stand on it, against sacrebleu on odd texts."""

import random
import tracemalloc

import fastchrf
import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import score, select, select_many
from onmt_postens.scorers import ngrams

PIECES = [*"aab  .,-1'é中ع😀", " a", "aaaa", "1,000", "&amp;", "(b)", "<skipped>", "9-"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
LINES = st.lists(st.lists(TEXTS, max_size=5), max_size=4).map(
    # Pairs alone would be refused.
    lambda lines: [["a", "b", "c"], *filter(None, lines)]
)
METRICS = {
    "bleu": lambda **options: sacrebleu.BLEU(tokenize="13a", **options),
    "chrf": lambda **_: sacrebleu.CHRF(),
    "chrf++": lambda **_: sacrebleu.CHRF(word_order=2),
}


@pytest.mark.parametrize("name", METRICS)
@given(st.lists(st.tuples(TEXTS, TEXTS.filter(str.strip), TEXTS.filter(str.strip)), min_size=1, max_size=5))
def test_a_corpus_and_its_lines_score_as_in_sacrebleu(name, rows):
    texts, first, second = map(list, zip(*rows, strict=True))
    options = {"bleu_tokenizer": "13a"} if name == "bleu" else {}
    ours = score(texts, {"a": first, "b": second}, metric=name, **options)
    assert ours[name] == pytest.approx(METRICS[name]().corpus_score(texts, [first, second]).score, abs=1e-9)
    sentence = METRICS[name](effective_order=True)
    theirs = [sentence.sentence_score(text, references).score for text, *references in rows]
    assert [line[name] for line in ours.per_line()] == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("most_cells", [7, 1 << 24])
@pytest.mark.parametrize("name", METRICS)
@given(LINES)
def test_a_kernel_is_the_mean_of_sacrebleus_sentence_scores(name, most_cells, lines):
    sentence = METRICS[name](effective_order=True)
    kernels = {"bleu": {"method": "PostBleu", "tokenizer": "13a"}, "chrf": {"method": "PostChrf"}}
    options = kernels.get(name, {"utility": name})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngrams, "_MOST_CELLS", most_cells)
        selections = select_many(lines, **options)
    for line, selection in zip(lines, selections, strict=True):
        means = [
            np.mean([sentence.sentence_score(text, [other]).score for other in line]) / 100 for text in line
        ]
        assert selection.scores == pytest.approx(means, abs=1e-12)


def test_chrf_is_exact_among_many_texts():
    draw = random.Random(0)
    texts = ["".join(draw.choices("abcde ", k=12)) for _ in range(1500)]
    theirs = np.mean(fastchrf.pairwise_chrf([texts[:50]], [texts])[0], axis=1) / 100
    assert select(texts, "PostChrf").scores[:50] == pytest.approx(theirs, abs=1e-12)


@pytest.mark.parametrize("size", [170, 300])
@pytest.mark.parametrize("method", ["PostChrf", "PostBleu", "PostRouge"])
def test_small_lines_are_not_padded_to_a_large_neighbour(method, size):
    lines = [[f"w {number}" for number in range(size)], *[["a", "b", "a b"]] * 100]
    alone = [select(line, method).scores for line in lines[:2]]
    tracemalloc.start()
    try:
        together = select_many(lines, method)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6
    assert [each.scores for each in together[:2]] == alone


@pytest.mark.slow
def test_texts_too_long_for_packed_keys():
    draw = random.Random(0)
    texts = ["".join(draw.choices("ab\U0010fffd", k=800_000)) for _ in range(3)]
    theirs = np.mean(fastchrf.pairwise_chrf([texts], [texts])[0], axis=1) / 100
    assert select(texts, "PostChrf").scores == pytest.approx(theirs, abs=1e-12)
