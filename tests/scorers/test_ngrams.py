import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens.scorers import ngrams
from onmt_postens.scorers.ngrams import Ngrams, Texts, paired_hits, pairwise_hits

lines = st.lists(st.text("abc", max_size=9), min_size=1, max_size=5)


def clipped(ours, theirs):
    return [(Counter(grams(ours)) & Counter(grams(theirs))).total() for grams in (list, itertools.pairwise)]


@given(lines)
def test_paired_hits_are_clipped_counts(line):
    texts = Texts.numbered(line)
    backwards = texts.take(np.arange(len(line))[::-1])
    assert paired_hits(texts, backwards).tolist() == list(map(clipped, line, line[::-1]))


@pytest.mark.parametrize("dense_cells", [0, 1000])
@given(lines)
def test_pairwise_hits_are_clipped_counts(dense_cells, line):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngrams, "_DENSE_CELLS", dense_cells)
        hits = np.stack(pairwise_hits(Texts.numbered(line)), axis=-1)
    assert hits.tolist() == [[clipped(ours, theirs) for theirs in line] for ours in line]


def test_keys_never_wrap_around_in_silence():
    with pytest.raises(OverflowError):
        Ngrams(Texts.numbered(["a", "b"]), 2**31)
