"""The simple models that the others must beat: one member alone, and PostCosB with or without weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onmt_postens.selection.learned.evidence import Evidence
from onmt_postens.selection.learned.examples import Examples, rated_lines
from onmt_postens.selection.learned.lines import Lines
from onmt_postens.selection.learned.model import Judgement, Model
from onmt_postens.selection.learned.weights import member_weights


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

    def judge(self, seen: Evidence) -> Judgement:
        return Judgement.of_parts(
            {"better member": 0.0 - np.take(self.places, seen.owners), "rank": -seen.ranks * len(self.places)}
        )

    def weights(self) -> np.ndarray:
        return (np.arange(len(self.places)) == self.best).astype(float)


@dataclass(frozen=True)
class Consensus(Model):
    """PostCosB, or a vote on answers. A member without a vote wins only if no other has a text."""

    votes: tuple[float, ...]
    family: Literal["consensus"] = "consensus"

    def judge(self, seen: Evidence) -> Judgement:
        weights = self.weights()
        cosines = np.where(weights[seen.owners] > 0, seen.weighed("word cosine", weights), -1.0)
        return Judgement.of_parts({"agreement with the members": cosines})

    def weights(self) -> np.ndarray:
        return np.array(self.votes)


def fit_best_member(parts: Sequence[Examples], members: int) -> BestMember:
    """Members are compared within lines, so that one is not favoured for having answered only easy ones."""
    leads, has_output = np.zeros(members), np.zeros(members, bool)
    for each in parts:
        firsts = each.rated & (each.seen.ranks == 0)
        owners, lines = each.seen.owners[firsts], Lines(each.seen.lines.of[firsts])
        leads += np.bincount(owners, lines.centred(each.labels[firsts]), members)
        has_output[owners] = True
    leads[~has_output] = -np.inf
    return BestMember(tuple(np.argsort(np.argsort(-leads, kind="stable")).tolist()))


def ordered_vote(parts: Sequence[Examples], weights: np.ndarray) -> Consensus:
    """The better member weighs a trifle more, so that it wins a tie and is asked first."""
    places = np.array(fit_best_member(parts, len(weights)).places)
    return Consensus(tuple((weights * (1 - places / len(places) / 1000)).round(8).tolist()))


def fit_consensus(parts: Sequence[Examples]) -> Consensus:
    """The weights that `tune` would give."""
    similarities = np.vstack([each.seen.similarities["word cosine"][each.rated] for each in parts])
    labels, lines = np.concatenate([each.labels[each.rated] for each in parts]), rated_lines(parts)
    places = np.concatenate([each.numbers for each in parts]).argsort().argsort()
    weights = member_weights(lines.centred(similarities), labels, places[lines.of])
    return Consensus(tuple(weights.tolist()))
