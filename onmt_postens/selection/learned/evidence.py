"""One line as the learned models see it. Learning and selecting both look through this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.scorers.tokens import clean
from onmt_postens.selection.learned.holdings import Holdings, WordHoldings, character_holdings

Features = dict[str, np.ndarray]


@dataclass(frozen=True)
class Needs:
    """What a model reads besides the members' texts."""

    source: bool = False
    #: Of `SCORE_FIELDS`.
    fields: tuple[str, ...] = ()
    outside_scores: tuple[str, ...] = ()
    #: Only for messages: the user names these again, so that a file can never load code or a model.
    utility: tuple[str, ...] | str | None = None
    sentence_model: str | None = None

    @property
    def utilities(self) -> tuple[str, ...]:
        return (self.utility,) if isinstance(self.utility, str) else self.utility or ()


@dataclass
class Evidence:
    """The candidates that hold text. Arrays are [candidates] unless they say otherwise."""

    candidates: Sequence[Candidate]
    #: Where they stand among all of the line's candidates.
    places: np.ndarray
    #: Each one's member, by number.
    owners: np.ndarray
    #: Each one's share of its member's vote.
    shares: np.ndarray
    source: str | None
    member_count: int
    #: By name: the fields, outside scores and others that the model needs.
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    #: By kernel: [candidates, members], the similarity to each member's candidates.
    similarities: dict[str, np.ndarray] = field(default_factory=dict)
    #: For `once_a_line`.
    computed: dict[object, tuple[object, Features]] = field(default_factory=dict)

    @cached_property
    def texts(self) -> list[str]:
        """The distinct texts."""
        return list(dict.fromkeys(self._spellings))

    @cached_property
    def rows(self) -> np.ndarray:
        """Each candidate's place among `texts`."""
        numbers = {text: number for number, text in enumerate(self.texts)}
        return np.array([numbers[text] for text in self._spellings])

    @cached_property
    def ranks(self) -> np.ndarray:
        """From 0, among the candidates here: where a member's first is empty, its second is first."""
        ranks = np.array([each.rank for each in self.candidates], float)
        least = np.full(self.owners.max() + 1, np.inf)
        np.minimum.at(least, self.owners, ranks)
        return ranks - least[self.owners]

    @cached_property
    def words(self) -> WordHoldings:
        return WordHoldings(self.texts, clean(self.source or ""))

    @cached_property
    def characters(self) -> Holdings:
        return character_holdings(self.texts, clean(self.source or ""))

    @cached_property
    def member_support(self) -> np.ndarray:
        """[ngrams, members]: the share of each member's vote that holds each n-gram of `words`."""
        from scipy.sparse import csr_matrix  # Slow to import, and most methods never need it.

        words = self.words
        shape = (len(words.is_bigram), len(self.texts))
        holds = csr_matrix((np.ones(len(words.rows)), (words.columns, words.rows)), shape)
        shares = np.zeros((len(self.texts), self.member_count))
        np.add.at(shares, (self.rows, self.owners), self.shares)
        return (holds @ shares).astype(np.float32)

    def votes(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Each candidate's share of the line's vote, under positive weights by member."""
        votes = self.shares if weights is None else self.shares * weights[self.owners]
        return votes / votes.sum()

    def by_text(self, by_candidate: np.ndarray) -> np.ndarray:
        """Summed over equal texts."""
        return np.bincount(self.rows, by_candidate, len(self.texts))

    @cached_property
    def _spellings(self) -> list[str]:
        return [" ".join(clean(each.text).split()) for each in self.candidates]


def once_a_line(compute: Callable[..., Features]) -> Callable[..., Features]:
    """Keeps the last result with the line, since cross-validation asks for the same features many times."""

    @wraps(compute)
    def remembered(line: Evidence, *arguments: object) -> Features:
        if compute not in line.computed or line.computed[compute][0] != arguments:
            line.computed[compute] = arguments, compute(line, *arguments)
        return line.computed[compute][1]

    return remembered
