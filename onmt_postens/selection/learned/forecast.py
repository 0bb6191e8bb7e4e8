"""What a line's reference is likely to hold, and so each candidate's expected ROUGE."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onmt_postens.scorers.tokens import word_terms
from onmt_postens.selection.learned.evidence import Evidence
from onmt_postens.selection.learned.holdings import WordHoldings


class Forecast(NamedTuple):
    #: For single words and for pairs: each n-gram's chance of being in its line's reference.
    chances: Sequence[np.ndarray]
    #: By line: the reference's, in words.
    lengths: np.ndarray

    def totals(self, words: WordHoldings) -> np.ndarray:
        """By line: how many such n-grams the reference has, but at least 1."""
        return np.maximum(self.lengths - (words.order - 1), 1)

    def expected_hits(self, words: WordHoldings) -> np.ndarray:
        """By text."""
        return words.over_held(self.chances[words.order - 1])

    def worth_of_a_hit(self, seen: Evidence, words: WordHoldings, rows: np.ndarray) -> np.ndarray:
        """What one match of these texts adds to the mean of ROUGE-1 and ROUGE-2 F, in percent."""
        return 100 / (words.totals[rows] + self.totals(words)[seen.text_lines[rows]])

    def expected_rouge(self, seen: Evidence) -> np.ndarray:
        """By candidate."""
        unigrams, bigrams = (
            self.expected_hits(words)[seen.rows] * self.worth_of_a_hit(seen, words, seen.rows)
            for words in seen.words
        )
        return unigrams + bigrams

    def causes(self, seen: Evidence, winner: int, other: int) -> dict[str, float]:
        """Each word that only one of the two has, and the pairs together. What both have counts by length."""
        rows, causes = seen.rows[[winner, other]], {"word pairs": 0.0, "length": 0.0}
        written = {
            stem: word if len(word_terms(word)) == 1 else stem
            for row in rows[::-1]
            for word in seen.texts[row].split()
            for stem in word_terms(word)
        }
        for words, chances in zip(seen.words, self.chances, strict=True):
            gain, loss = self.worth_of_a_hit(seen, words, rows).tolist()
            ours, theirs = (set(words.held[row]) for row in rows)
            for ngram in sorted(ours | theirs):
                if ngram in ours and ngram in theirs:
                    cause = "length"
                elif words.order == 1:
                    cause = f'{"has" if ngram in ours else "lacks"} "{written[words.stems[ngram]]}"'
                else:
                    cause = "word pairs"
                worth = gain * (ngram in ours) - loss * (ngram in theirs)
                causes[cause] = causes.get(cause, 0.0) + chances.item(ngram) * worth
        return causes
