import random

import pytest

from onmt_postens.errors import InputError
from tests.helpers import build_selector

STOP_WORDS = ["the", "of"]
WORDS = [*STOP_WORDS, ",", *(first + second for first in "bcdfg" for second in "aeiou")]


def test_scores_agree_with_the_lexrank_package():
    package = pytest.importorskip("lexrank")
    generator = random.Random(0)
    corpus = [" ".join(generator.choices(WORDS[:-4], range(24, 0, -1), k=9)) for _ in range(40)] + ["the", ""]
    theirs = package.LexRank([[text] for text in corpus], stopwords=set(STOP_WORDS))
    ours = build_selector("LexRank", idf_corpus=corpus, stop_words=STOP_WORDS)
    uneven = 0
    for _ in range(80):
        count = generator.randint(1, 9)
        outputs = [" ".join(generator.choices(WORDS, k=generator.randint(0, 6))) for _ in range(count)]
        scores = ours.select(outputs).scores
        assert scores == pytest.approx(theirs.rank_sentences(outputs), abs=1e-4)
        uneven += max(scores) > 1.01
    assert uneven > 30


def test_english_stop_words_and_punctuation_link_nothing(caplog):
    caplog.set_level("INFO", "onmt_postens")
    outputs = ["the rain of , #", "the snow of , #", "snow wind", "wind"]
    assert build_selector("LexRank").select(outputs).scores == pytest.approx([1, 6 / 7, 9 / 7, 6 / 7])
    assert "no --idf_corpus" in caplog.text


def test_a_corpus_must_have_documents():
    with pytest.raises(InputError, match="--idf_corpus: found 1 lines with words"):
        build_selector("LexRank", idf_corpus=["rain snow", "the", ""])
