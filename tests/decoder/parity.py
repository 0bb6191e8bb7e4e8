"""The patched translator as the judge of the other engines."""

import pytest

from tests.helpers import SOURCES

SEARCHES = [
    "-length_penalty none -max_length_ratio 0 -max_length 20 -replace_unk",
    "-length_penalty avg -n_best 3 -min_length 2 -ban_unk_token",
    "-length_penalty wu -alpha 0.7 -beam_size 4 -n_best 4 -min_length 4 -replace_unk",
    "-beam_size 1",
    "-length_penalty avg -alpha 2 -beam_size 9 -n_best 2 -max_length 6",
]


def texts_and_scores(lines):
    texts, scores = zip(*(line.split("\t") for line in lines), strict=True)
    return texts, list(map(float, scores))


def assert_engines_agree(translate, engine, models, *flags, lines=SOURCES):
    """`engine` is how the log must name the one that ran."""
    texts, scores = texts_and_scores(translate(models, "-with_score", *flags, lines=lines))
    assert engine in translate.result.err
    theirs = texts_and_scores(translate(models, "-with_score", *flags, "--engine", "host", lines=lines))
    assert "the patched translator" in translate.result.err
    assert (texts, scores) == (theirs[0], pytest.approx(theirs[1], abs=2e-3)), (flags, texts, scores, theirs)
    return list(texts)
