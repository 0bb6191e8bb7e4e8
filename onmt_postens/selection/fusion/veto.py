"""Lets the members' own models turn down a fused text that they find unlikely."""

import functools
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from onmt_postens.candidates import Candidates, Selection
from onmt_postens.selection.fusion.fuser import Fuser

#: The scorers stay loaded together, so their number must not grow with the members'.
MOST_SCORERS = 3
#: How far, in nats a token, a fused text may fall below the least likely text that it was cut from.
MARGIN = 0.25


class OutputScorer(Protocol):
    def mean_log_probs(self, sources: Sequence[str], outputs: Sequence[str]) -> list[float]:
        """For each pair, the log-probability of the output given the source, by the token."""


class FusionVeto:
    """Loads the first few of the scorers when a text is first fused. Without any, nothing is vetoed."""

    def __init__(self, fuser: Fuser, loaders: Sequence[Callable[[], OutputScorer]]) -> None:
        self._fuser = fuser
        self._loaders = loaders[:MOST_SCORERS]

    @functools.cached_property
    def _scorers(self) -> list[OutputScorer]:
        return [load() for load in self._loaders]

    def review(self, sources: Sequence[str], lines: Candidates, chosen: list[Selection]) -> list[Selection]:
        """The selections, with the method's own choice in place of each unlikely fused one."""
        # By line: the fused text, and then those that it was cut from.
        texts_by_line = {
            number: [selection.text, *(lines[number][piece].text for piece in selection.pieces)]
            for number, selection in enumerate(chosen)
            if selection.fused
        }
        if not texts_by_line or not self._loaders:
            return chosen
        repeated_sources = [sources[number] for number, texts in texts_by_line.items() for _ in texts]
        outputs = [text for texts in texts_by_line.values() for text in texts]
        by_scorer = [scorer.mean_log_probs(repeated_sources, outputs) for scorer in self._scorers]
        log_probs = iter(np.mean(by_scorer, axis=0).tolist())
        reviewed = list(chosen)
        for number, texts in texts_by_line.items():
            fused, *pieces = (next(log_probs) for _ in texts)
            if fused < min(pieces) - MARGIN:
                reviewed[number] = self._fuser.undone(lines[number], sources[number], chosen[number])
        return reviewed
