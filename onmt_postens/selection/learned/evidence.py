"""Many lines as the learned models see them. Learning and selecting both look through this."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.scorers.texts import parts
from onmt_postens.scorers.tokens import clean
from onmt_postens.selection.learned.holdings import Holdings, WordHoldings, character_holdings, word_holdings
from onmt_postens.selection.learned.lines import Lines

_Result = TypeVar("_Result")
Features = dict[str, np.ndarray]

#: Counting n-grams takes about 100 bytes a character.
_CHARACTERS_AT_ONCE = 1 << 17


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
    """The candidates that hold text, on some lines of a batch. Arrays are [candidates] unless they say so."""

    candidates: Sequence[Candidate]
    #: Where they stand in the batch.
    positions: np.ndarray
    #: Its `numbers` are those in the batch.
    lines: Lines
    #: Each one's member, by number.
    owners: np.ndarray
    #: Each one's share of its member's vote.
    shares: np.ndarray
    #: By line.
    sources: Sequence[str] | None
    member_count: int
    #: By name: the fields, outside scores and others that the model needs.
    scores: Features = field(default_factory=dict)
    #: By kernel: [candidates, members], the similarity to each member's candidates.
    similarities: Features = field(default_factory=dict)
    #: For `remembered`.
    computed: dict[object, tuple[object, Any]] = field(default_factory=dict)

    def in_parts(self, wanted: np.ndarray) -> Iterator["Evidence"]:
        """The `wanted` lines, so few at a time that memory stays small."""
        lines, numbers = self.lines, np.flatnonzero(wanted)
        sizes = lines.sums(np.array([len(each.text) for each in self.candidates], int))
        sizes += np.fromiter(map(len, self.sources), int) if self.sources else 0
        for part in parts(sizes[numbers], _CHARACTERS_AT_ONCE):
            kept = np.isin(lines.of, numbers[part])
            yield Evidence(
                list(itertools.compress(self.candidates, kept.tolist())),
                self.positions[kept],
                Lines(lines.numbers[lines.of[kept]]),
                self.owners[kept],
                self.shares[kept],
                self.sources and [self.sources[number] for number in numbers[part]],
                self.member_count,
                {name: values[kept] for name, values in self.scores.items()},
                {name: values[kept] for name, values in self.similarities.items()},
            )

    @cached_property
    def _distinct(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        numbers: dict[tuple[int, str], int] = {}
        keys = zip(self.lines.of.tolist(), (_plain(each.text) for each in self.candidates), strict=True)
        rows = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        return [text for _, text in numbers], np.array([line for line, _ in numbers]), rows

    @property
    def texts(self) -> list[str]:
        """Each line's distinct texts."""
        return self._distinct[0]

    @property
    def text_lines(self) -> np.ndarray:
        """The line of each of `texts`."""
        return self._distinct[1]

    @property
    def rows(self) -> np.ndarray:
        """Each candidate's place among `texts`."""
        return self._distinct[2]

    @cached_property
    def ranks(self) -> np.ndarray:
        """From 0, among the candidates here: where a member's first is empty, its second is first."""
        ranks = np.array([each.rank for each in self.candidates], float)
        least = np.full((len(self.lines.sizes), self.member_count), np.inf)
        np.minimum.at(least, (self.lines.of, self.owners), ranks)
        return ranks - least[self.lines.of, self.owners]

    @cached_property
    def plain_sources(self) -> list[str]:
        return list(map(_plain, self.sources or [""] * len(self.lines.sizes)))

    @cached_property
    def words(self) -> list[WordHoldings]:
        """Of single words, and of pairs."""
        return word_holdings(self.texts, self.text_lines, self.plain_sources)

    @cached_property
    def characters(self) -> Holdings:
        return character_holdings(self.texts, self.text_lines, self.plain_sources)

    @cached_property
    def member_support(self) -> list[Any]:
        """For each of `words`, a sparse [ngrams, members]: the share of a member's vote that holds it."""
        from scipy.sparse import csr_matrix  # Slow to import, and most methods never need it.

        shares = csr_matrix((self.shares, (self.rows, self.owners)), (len(self.texts), self.member_count))
        holds = (
            csr_matrix((np.ones(len(own.rows)), (own.columns, own.rows)), (len(own.lines), len(self.texts)))
            for own in self.words
        )
        return [(each @ shares).astype(np.float32) for each in holds]

    def votes(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Each candidate's share of its line's vote, under positive weights by member."""
        return self.lines.shares(self.shares if weights is None else self.shares * weights[self.owners])

    def by_text(self, by_candidate: np.ndarray) -> np.ndarray:
        """Summed over equal texts."""
        return np.bincount(self.rows, by_candidate, len(self.texts))

    def weighed(self, kernel: str, weights: np.ndarray) -> np.ndarray:
        """Each one's mean similarity to its line's candidates, under weights by member."""
        totals = self.lines.sums(self.shares * weights[self.owners])[self.lines.of]
        # Unlike `@`, einsum rounds a row alike whichever others come with it.
        return np.einsum("cm,m->c", self.similarities[kernel], weights) / np.where(totals, totals, 1)


def remembered(compute: Callable[..., _Result]) -> Callable[..., _Result]:
    """Keeps the last result with the evidence, since cross-validation asks for the same many times."""

    @wraps(compute)
    def wrapper(seen: Evidence, *arguments: object) -> _Result:
        if compute not in seen.computed or seen.computed[compute][0] != arguments:
            seen.computed[compute] = arguments, compute(seen, *arguments)
        return seen.computed[compute][1]

    return wrapper


def _plain(text: str) -> str:
    return " ".join(clean(text).split())
