"""The one rule for equal scores: more copies, then shared word pairs, the log-probability, the earliest."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from onmt_postens.scorers.answers.equality import answer_key, loose_key
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.tokens import words_and_signs

#: Equal votes must stay equal in whatever order they are added.
_ROUNDING = 1e-12


def tie_winner(batch: Batch, tied: list[int], votes: Sequence[float]) -> int:
    """Among positions on one line of the batch. `votes` are for the whole batch."""
    for merits_of in (_loose_copies, _exact_copies, _shared_pairs, _log_probs):
        if len({batch.written[position] for position in tied}) == 1:
            break
        merits = merits_of(batch, tied, votes)
        least = max(merits) - _ROUNDING
        tied = [position for position, merit in zip(tied, merits, strict=True) if merit >= least]
    return tied[0]


def _loose_copies(batch: Batch, tied: list[int], votes: Sequence[float]) -> list[float]:
    return _copies(batch, tied, votes, answer_key if batch.answers else loose_key)


def _exact_copies(batch: Batch, tied: list[int], votes: Sequence[float]) -> list[float]:
    return _copies(batch, tied, votes, str.strip)


def _copies(
    batch: Batch, tied: list[int], votes: Sequence[float], spell: Callable[[str], Hashable]
) -> list[float]:
    by_text = _votes_by_text(batch, tied, votes)
    spellings = {text: spell(text) for text in by_text}
    totals: dict[Hashable, float] = defaultdict(float)
    for text, vote in by_text.items():
        totals[spellings[text]] += vote
    return [totals[spellings[batch.texts[position]]] for position in tied]


def _shared_pairs(batch: Batch, tied: list[int], votes: Sequence[float]) -> list[float]:
    """The mean cosine with the line's candidates, as sets of pairs. The start and the end count as words."""
    line = batch.line_of[tied[0]]
    by_text = _votes_by_text(batch, range(*batch.bounds[line : line + 2]), votes)
    # The subsets of a batch meet the same ties.
    pairs_of = batch.whole.once("word pairs", lambda _: functools.cache(_word_pairs))
    support: dict[str, float] = defaultdict(float)
    for text, vote in by_text.items():
        pairs = pairs_of(text)
        share = vote / math.sqrt(len(pairs))
        for pair in pairs:
            support[pair] += share
    own_pairs = (pairs_of(batch.texts[position]) for position in tied)
    return [sum(map(support.__getitem__, own)) / math.sqrt(len(own)) for own in own_pairs]


def _word_pairs(text: str) -> set[str]:
    """Joined, since a string keeps its hash and a tuple does not."""
    return set(map(" ".join, itertools.pairwise(["", *words_and_signs(text), ""])))


def _log_probs(batch: Batch, tied: list[int], _votes: Sequence[float]) -> list[float]:
    """They decide only if all have one."""
    found = [getattr(batch.candidates[position], "log_prob", None) for position in tied]
    known = [each for each in found if each is not None and not math.isnan(each)]
    return known if len(known) == len(tied) else [0.0] * len(tied)


def _votes_by_text(batch: Batch, positions: Iterable[int], votes: Sequence[float]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for position in positions:
        totals[batch.texts[position]] += votes[position]
    return totals
