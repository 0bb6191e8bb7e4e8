"""The simple models that the others must beat: one member alone, and PostCosB with or without weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onmt_postens.selection.learned.evidence import Evidence
from onmt_postens.selection.learned.examples import Example
from onmt_postens.selection.learned.model import Judgement, Model
from onmt_postens.selection.learned.weights import LabelledLine, member_weights


@dataclass(frozen=True)
class BestMember(Model):
    """The best member's own output. Where that is empty or missing, the next best member's."""

    #: For each member, how many are better.
    places: tuple[int, ...]
    family: Literal["member"] = "member"

    @property
    def best(self) -> int:
        return int(np.argmin(self.places))

    @property
    def can_fuse(self) -> bool:
        return False

    def judge(self, line: Evidence) -> Judgement:
        return Judgement.of_parts(
            {"better member": 0.0 - np.take(self.places, line.owners), "rank": -line.ranks * len(self.places)}
        )

    def weights(self) -> np.ndarray:
        return (np.arange(len(self.places)) == self.best).astype(float)


@dataclass(frozen=True)
class Consensus(Model):
    """PostCosB, or a vote on answers. A member without a vote wins only if no other has a text."""

    votes: tuple[float, ...]
    family: Literal["consensus"] = "consensus"

    def judge(self, line: Evidence) -> Judgement:
        weights = self.weights()
        own = weights[line.owners]
        cosines = line.similarities["word cosine"] @ weights / (own @ line.shares or 1)
        return Judgement.of_parts({"agreement with the members": np.where(own > 0, cosines, -1.0)})

    def weights(self) -> np.ndarray:
        return np.array(self.votes)


def fit_best_member(examples: Sequence[Example], members: int) -> BestMember:
    """Members are compared within lines, so that one is not favoured for having answered only easy ones."""
    leads, has_output = np.zeros(members), np.zeros(members, bool)
    for each in examples:
        firsts = each.rated & (each.line.ranks == 0)
        if firsts.any():
            np.add.at(leads, each.line.owners[firsts], each.labels[firsts] - each.labels[firsts].mean())
            has_output[each.line.owners[firsts]] = True
    leads[~has_output] = -np.inf
    return BestMember(tuple(np.argsort(np.argsort(-leads, kind="stable")).tolist()))


def ordered_vote(examples: Sequence[Example], weights: np.ndarray) -> Consensus:
    """The better member weighs a trifle more, so that it wins a tie and is asked first."""
    places = np.array(fit_best_member(examples, len(weights)).places)
    return Consensus(tuple((weights * (1 - places / len(places) / 1000)).round(8).tolist()))


def fit_consensus(examples: Sequence[Example]) -> Consensus:
    """The weights that `tune` would give."""
    lines = [
        LabelledLine(
            each.line.similarities["word cosine"][each.rated],
            each.labels[each.rated],
            each.line.owners[each.rated],
        )
        for each in examples
    ]
    return Consensus(tuple(member_weights(lines).tolist()))
