"""Turns a batch into evidence, and refuses by name what is missing."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from onmt_postens.candidates import SCORE_FIELDS, Candidate
from onmt_postens.errors import InputError, first_few
from onmt_postens.scorers.answers.finders import AnswerFinder
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.kernels.base import Kernel
from onmt_postens.selection.kernels.utilities import Utility
from onmt_postens.selection.learned.evidence import Evidence, Needs
from onmt_postens.selection.learned.lines import Lines
from onmt_postens.selection.learned.weights import by_member
from onmt_postens.selection.votes import Votes
from onmt_postens.spelling import by_front, spelled

#: Larger scores, such as minus infinity for "impossible", are cut to this so that their squares are finite.
_LARGEST_SCORE = 1e30


class Observer:
    """Messages call the model `name`. `agreement` is the word cosine, or what stands in for it."""

    def __init__(
        self,
        name: str,
        members: Sequence[str],
        needs: Needs,
        votes: Votes,
        agreement: Kernel,
        utilities: Mapping[str, Utility],
        sentences: Kernel | None = None,
        dropped: Collection[str] = (),
        find: AnswerFinder | None = None,
    ) -> None:
        #: For the batches that it is to be shown.
        self.find = find
        self._dropped = dropped
        self._name = name
        self._numbers = {member: number for number, member in enumerate(members)}
        self._needs = needs
        self._votes = votes
        self._cosine = agreement
        self._utilities, self._sentences = utilities, sentences

    def evidence(self, batch: Batch) -> Evidence:
        """Without the lines that have no text."""
        if self._needs.source and batch.sources is None:
            option = by_front("--src or `sources`", python="`sources`")
            raise InputError(f"{self._name} was learned with the source lines; give them with {option}")
        seen = self._given(batch)
        shares = self._votes.shares(batch) if self._utilities else None
        for name, utility in self._utilities.items():
            scores = seen.lines.split(_bounded(utility.shortcut(batch, shares)[seen.positions]))
            seen.scores[name] = np.concatenate(list(map(_with_unrated_as_average, scores)))
        self._compare(seen, batch, "word cosine", self._cosine.matrices(batch))
        if self._sentences:
            # The source is a last candidate.
            sources = batch.sources if batch.sources and self._needs.source else [""] * len(batch.sizes)
            spans = zip(batch.spans(), sources, strict=True)
            lines = [[*batch.texts[start:stop], source] for (start, stop), source in spans]
            matrices = list(self._sentences.matrices(Batch(lines, batch.first)))
            self._compare(seen, batch, "sentence cosine", matrices)
            if self._needs.source:
                cosines = np.concatenate([matrix[:-1, -1] for matrix in matrices])
                seen.scores["sentence cosine with the source"] = cosines[seen.positions]
        return seen

    def _given(self, batch: Batch) -> Evidence:
        """What the candidates themselves hold."""
        places = (np.arange(len(batch.texts)) - batch.bounds[batch.line_of]).tolist()
        members = [member or str(at + 1) for member, at in zip(batch.values("member"), places, strict=True)]
        positions = np.flatnonzero(batch.filled & [member not in self._dropped for member in members])
        candidates = [self._candidate(batch, at, members[at]) for at in positions.tolist()]
        owners = np.array([self._numbers[each.member] for each in candidates], int)
        shares = [self._votes.within_members(batch.candidates[start:stop]) for start, stop in batch.spans()]
        lines = Lines(batch.line_of[positions])
        sources = (
            [batch.sources[at] for at in lines.numbers] if batch.sources and self._needs.source else None
        )
        seen = Evidence(
            candidates,
            positions,
            lines,
            owners,
            np.concatenate(shares)[positions],
            sources,
            len(self._numbers),
        )
        for name, flag in SCORE_FIELDS.items():
            if name in self._needs.fields:
                values = np.array([getattr(each, name) for each in candidates], float)
                if len(missing := positions[np.isnan(values)]):
                    raise self._lacks(batch, missing[0], f'"{name}"', spelled(flag))
                seen.scores[name] = _bounded(values)
        for name in self._needs.outside_scores:
            values = np.array([(each.outside_scores or {}).get(name) for each in candidates], float)
            if len(missing := np.flatnonzero(np.isnan(values))):
                others = (
                    ", ".join(candidates[lines.starts[lines.of[missing[0]]]].outside_scores or ()) or "none"
                )
                raise self._lacks(
                    batch,
                    positions[missing[0]],
                    f'outside score "{name}" (the line has {others})',
                    by_front("--outside_scores and a folder of that name", python="`outside_scores`"),
                )
            seen.scores[f"outside score {name}"] = _bounded(values)
        return seen

    def _candidate(self, batch: Batch, position: int, member: str) -> Candidate:
        """With the text that votes. One without a member is named by its place, as in files."""
        given, text = batch.candidates[position], batch.texts[position]
        candidate = given if isinstance(given, Candidate) else Candidate(given)
        if member not in self._numbers:
            problem = "is from none of" if candidate.member else "needs the name of one of"
            known = first_few(list(self._numbers))
            raise batch.error(position, f"{problem} the members of {self._name}: {known}")
        if (member, text) == (candidate.member, candidate.text):
            return candidate
        return dataclasses.replace(candidate, member=member, text=text)

    def _lacks(self, batch: Batch, position: int, what: str, flag: str) -> InputError:
        holder = by_front("JSON Lines", python="its Candidate")
        problem = f"has no {what}, which {self._name} needs; give it in {holder} or with {flag}"
        return batch.error(int(position), problem)

    def _compare(self, seen: Evidence, batch: Batch, kernel: str, matrices: Iterable[np.ndarray]) -> None:
        """Adds the similarities from each line's matrix."""
        similarities = seen.similarities[kernel] = np.empty((len(seen.owners), seen.member_count))
        bounds = itertools.pairwise(np.searchsorted(seen.positions, batch.bounds).tolist())
        for matrix, start, own in zip(matrices, batch.bounds, itertools.starmap(slice, bounds), strict=False):
            places = seen.positions[own] - start
            similarities[own] = by_member(
                matrix[places[:, None], places], seen.owners[own], seen.shares[own], seen.member_count
            )


def _with_unrated_as_average(scores: np.ndarray) -> np.ndarray:
    is_rated = ~np.isnan(scores)
    return np.where(is_rated, scores, scores[is_rated].mean() if is_rated.any() else 0.0)


def _bounded(scores: np.ndarray) -> np.ndarray:
    return scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
