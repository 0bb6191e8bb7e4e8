"""A part of a batch, from which the report's subsets are selected, against selecting from its candidates."""

import random
import tracemalloc

import numpy as np
import pytest

from onmt_postens import Candidate, select, select_many
from onmt_postens.selection.building import build_selector
from onmt_postens.selection.keywords import keyword_settings

PLAIN = ["", "a b", "b a", "a b c", "c d e", "a c d", "The answer is 4", "The answer is 5", "so it is 5"]
THOUGHTS = ["<think>a b</think>", "<think>c d e", "<think>a</think> a b"]


@pytest.mark.parametrize("texts", [PLAIN, PLAIN + THOUGHTS])
@pytest.mark.parametrize("reasons", [["stop"], ["stop", "length", "content_filter"]])
@pytest.mark.parametrize(
    "options",
    [
        *({"method": name} for name in ("PostCosB", "PostVmfB", "PostChrf", "PostRouge", "LexRank")),
        {"weights": {"a": 1, "b": 2, "c": 0, "d": 1, "e": 3}},
        {"answers": True},
        {"fuse": True},
        {"max_words": 2},
    ],
    ids=str,
)
def test_a_part_selects_as_its_candidates_alone_do(options, reasons, texts):
    draw = random.Random(0)
    lines = [
        [Candidate(draw.choice(texts), member=name, finish_reason=draw.choice(reasons)) for name in "abcde"]
        for _ in range(40)
    ]
    options = dict(options)
    selector = build_selector(keyword_settings("select", options.pop("method", None), options))
    (whole,) = selector.batches(lines)
    for names in ("abcd", "bde", "ac"):
        part = whole.only(np.isin(whole.values("member"), list(names)))
        alone = selector.select_many([[each for each in line if each.member in names] for line in lines])
        for ours, theirs in zip(selector.selections(part), alone, strict=True):
            assert ours.text == theirs.text
            assert ours.scores == pytest.approx(theirs.scores)


def test_tied_texts_are_not_held_after_the_call():
    def tied(number):
        words = [f"w{number}x{place}" for place in range(1000)]
        return [" ".join(order) for order in (words, words[::-1], words[1:] + words[:1])]

    select(tied(0))
    tracemalloc.start()
    try:
        select_many(list(map(tied, range(1, 11))))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 1e6
