"""What a line's reference is likely to hold, and so each candidate's expected ROUGE."""

from typing import NamedTuple

import numpy as np

from onmt_postens.scorers.tokens import terms
from onmt_postens.selection.learned.evidence import Evidence


class Forecast(NamedTuple):
    #: For each of the line's n-grams, its chance of being in the reference.
    chances: np.ndarray
    #: The reference's, in words.
    length: float

    def expected_hits(self, line: Evidence, bigrams: bool) -> np.ndarray:
        """By text."""
        return line.words.over_held(self.chances * (line.words.is_bigram == bigrams))

    def worth_of_a_hit(self, line: Evidence, bigrams: bool) -> np.ndarray:
        """By text: what one match adds to the mean of ROUGE-1 and ROUGE-2 F, in percent."""
        return 100 / (line.words.totals(bigrams) + max(self.length - bigrams, 1))

    def expected_rouge(self, line: Evidence) -> np.ndarray:
        """By candidate."""
        unigrams, bigrams = (
            self.expected_hits(line, order) * self.worth_of_a_hit(line, order) for order in (False, True)
        )
        return (unigrams + bigrams)[line.rows]

    def causes(self, line: Evidence, winner: int, other: int) -> dict[str, float]:
        """Each word that only one of the two has, and the pairs together. What both have counts by length."""
        words, causes = line.words, {"word pairs": 0.0, "length": 0.0}
        ours, theirs = line.rows[winner], line.rows[other]
        worths = np.array([self.worth_of_a_hit(line, order) for order in (False, True)])
        worths = worths[:, [ours, theirs]][words.is_bigram.astype(int)]  # [ngrams, 2]
        in_ours, in_theirs = words.held_by(ours), words.held_by(theirs)
        amounts = self.chances * (in_ours * worths[:, 0] - in_theirs * worths[:, 1])
        causes["length"] = amounts[in_ours & in_theirs].sum()
        causes["word pairs"] = amounts[(in_ours != in_theirs) & words.is_bigram].sum()
        written = {
            stem: word for row in (theirs, ours) for word in line.texts[row].split() for stem in terms([word])
        }
        for ngram in np.flatnonzero((in_ours != in_theirs) & ~words.is_bigram):
            stem = words.spellings[ngram]
            word = written[stem] if len(terms([written[stem]])) == 1 else stem
            cause = f'{"has" if in_ours[ngram] else "lacks"} "{word}"'
            causes[cause] = causes.get(cause, 0.0) + amounts[ngram]
        return causes
