import random
import tracemalloc

import numpy as np

from onmt_postens.scorers import overlap
from onmt_postens.scorers.rouge import Rouge
from onmt_postens.scorers.settings import RougeSettings
from tests.scorers.perl import perl_scores

BY_SENTENCE = RougeSettings(sentence_separator="\n")


def summary(generator, sentences, length, vocabulary):
    return "\n".join(
        " ".join(f"w{generator.randrange(vocabulary)}" for _ in range(length)) for _ in range(sentences)
    )


def test_sentences_of_many_blocks_score_as_in_the_script(monkeypatch):
    monkeypatch.setattr(overlap, "_HELD", 3)
    generator = random.Random(0)
    shapes = [(generator.randint(1, 4), generator.choice([2, 9, 70])) for _ in range(60)]
    texts = [summary(generator, *shape, 25) for shape in shapes]
    texts[0] = texts[30] = "w1 w2\nw2 w1 w3\nw1 w2"
    outputs, references = texts[:30], [texts[30:]]
    ours = Rouge(references, BY_SENTENCE).score(outputs)
    np.testing.assert_allclose(ours, perl_scores(outputs, references, "-m"), rtol=0, atol=2e-5)


def test_long_sentences_need_no_table_of_all_pairs_of_words():
    generator = random.Random(0)
    output, reference = summary(generator, 2, 16_000, 9000), summary(generator, 1, 32_000, 9000)
    rouge = Rouge([[reference]], BY_SENTENCE)
    tracemalloc.start()
    try:
        rouge.score([output])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 16_000 * 32_000 / 8 / 3
