"""How many training documents hold each word and word pair: in candidates, in references and in sources."""

import functools
import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from onmt_postens.selection.learned.examples import Example
from onmt_postens.selection.learned.holdings import spelled_ngrams

PLACES = ("candidates", "references", "sources")
#: By place, and then by an n-gram's `digest`, so that a selector's file spells out no word of the texts.
Lexicon = Mapping[str, Mapping[str, int]]

#: Rarer n-grams count as unseen. That keeps the file small, and no one line's wording in it.
LEAST_COUNT = 2
_MOST_NGRAMS = 100_000


class Documents:
    """The n-grams of each training document."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._held: dict[str, dict[int, set[str]]] = {place: defaultdict(set) for place in PLACES}
        for each in examples:
            words = each.line.words
            self._held["candidates"][each.document].update(words.spellings)
            self._held["sources"][each.document].update(spelled_ngrams(words.source_stems))
            for stems in each.reference_stems:
                self._held["references"][each.document].update(spelled_ngrams(stems))
        self.lexicon = {place: _counted(documents) for place, documents in self._held.items()}

    def counts_without_own(self, example: Example) -> dict[str, np.ndarray]:
        """As a new line would find them: its own references must not vouch for its words."""
        spellings = example.line.words.spellings
        counts = look_up(self.lexicon, spellings)
        for place, documents in self._held.items():
            own = documents[example.document]
            others = counts[place] - [each in own for each in spellings]
            counts[place] = np.where(others < LEAST_COUNT, 0, others)
        return counts


@functools.lru_cache(maxsize=1 << 16)
def digest(ngram: str) -> str:
    return hashlib.blake2b(ngram.encode(errors="replace"), digest_size=8).hexdigest()


def digested(counts: Mapping[str, int]) -> dict[str, int]:
    """In the digests' order, since the n-grams' own would hint at their spelling."""
    return dict(sorted((digest(ngram), count) for ngram, count in counts.items()))


def look_up(lexicon: Lexicon, spellings: Sequence[str]) -> dict[str, np.ndarray]:
    keys = list(map(digest, spellings))
    return {place: np.array([counts.get(key, 0) for key in keys], float) for place, counts in lexicon.items()}


def _counted(documents: Mapping[int, set[str]]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for held in documents.values():
        counts.update(held)
    # Sorted in full, since a set's order changes from run to run.
    common = sorted((-count, ngram) for ngram, count in counts.items() if count >= LEAST_COUNT)
    return digested({ngram: -count for count, ngram in common[:_MOST_NGRAMS]})
