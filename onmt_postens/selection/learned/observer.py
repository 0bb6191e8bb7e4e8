"""Turns a batch into evidence, and refuses by name what is missing."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from onmt_postens.candidates import SCORE_FIELDS, Candidate
from onmt_postens.errors import InputError, first_few
from onmt_postens.scorers.answers.finders import AnswerFinder
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.kernels.base import Kernel
from onmt_postens.selection.kernels.utilities import Utility
from onmt_postens.selection.learned.evidence import Evidence, Needs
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

    def lines(self, batch: Batch) -> Iterator[Evidence | None]:
        """None for a line without any text."""
        if self._needs.source and batch.sources is None:
            option = by_front("--src or `sources`", python="`sources`")
            raise InputError(f"{self._name} was learned with the source lines; give them with {option}")
        lines = [self._line(batch, number) for number in range(len(batch.sizes))]
        shares = self._votes.shares(batch) if self._utilities else None
        utilities = {name: each.shortcut(batch, shares) for name, each in self._utilities.items()}
        sentences = self._sentence_cosines(batch)
        for line, cosines, start in zip(lines, self._cosine.matrices(batch), batch.bounds, strict=False):
            own_sentences = next(sentences, None)
            if line:
                line.similarities["word cosine"] = self._by_member(line, cosines)
                for name, scores in utilities.items():
                    line.scores[name] = _with_unrated_as_average(_bounded(scores[start + line.places]))
                if own_sentences is not None:
                    line.similarities["sentence cosine"] = self._by_member(line, own_sentences)
                    if self._needs.source:
                        line.scores["sentence cosine with the source"] = own_sentences[line.places, -1]
            yield line

    def _line(self, batch: Batch, number: int) -> Evidence | None:
        start, stop = batch.bounds[number : number + 2]
        places = np.flatnonzero(batch.filled[start:stop])
        if self._dropped:
            members = [getattr(batch.candidates[start + at], "member", "") or str(at + 1) for at in places]
            places = places[[member not in self._dropped for member in members]]
        if not len(places):
            return None
        candidates = [self._candidate(batch, start, place) for place in places.tolist()]
        owners = np.array([self._numbers[each.member] for each in candidates])
        shares = self._votes.within_members(batch.candidates[start:stop])[places]
        source = batch.sources[number] if batch.sources is not None and self._needs.source else None
        line = Evidence(candidates, places, owners, shares, source, len(self._numbers))
        for name, flag in SCORE_FIELDS.items():
            if name in self._needs.fields:
                values = [getattr(each, name) for each in candidates]
                line.scores[name] = self._complete(batch, start + places, values, f'"{name}"', spelled(flag))
        for name in self._needs.outside_scores:
            values = [(each.outside_scores or {}).get(name) for each in candidates]
            others = ", ".join(candidates[0].outside_scores or ()) or "none"
            line.scores[f"outside score {name}"] = self._complete(
                batch,
                start + places,
                values,
                f'outside score "{name}" (the line has {others})',
                by_front("--outside_scores and a folder of that name", python="`outside_scores`"),
            )
        return line

    def _candidate(self, batch: Batch, start: int, place: int) -> Candidate:
        """With the text that votes. One without a member is named by its place, as in files."""
        given = batch.candidates[start + place]
        candidate = given if isinstance(given, Candidate) else Candidate(given)
        member, text = candidate.member or str(place + 1), batch.texts[start + place]
        if member not in self._numbers:
            problem = "is from none of" if candidate.member else "needs the name of one of"
            known = first_few(list(self._numbers))
            raise batch.error(start + place, f"{problem} the members of {self._name}: {known}")
        if (member, text) == (candidate.member, candidate.text):
            return candidate
        return dataclasses.replace(candidate, member=member, text=text)

    def _complete(
        self, batch: Batch, positions: np.ndarray, values: list[float | None], what: str, flag: str
    ) -> np.ndarray:
        numbers = np.array(values, float)
        if np.isnan(numbers).any():
            holder = by_front("JSON Lines", python="its Candidate")
            problem = f"has no {what}, which {self._name} needs; give it in {holder} or with {flag}"
            raise batch.error(int(positions[np.isnan(numbers).argmax()]), problem)
        return _bounded(numbers)

    def _by_member(self, line: Evidence, matrix: np.ndarray) -> np.ndarray:
        shares = np.zeros((len(line.places), len(self._numbers)))
        shares[np.arange(len(line.places)), line.owners] = line.shares
        return matrix[np.ix_(line.places, line.places)] @ shares

    def _sentence_cosines(self, batch: Batch) -> Iterator[np.ndarray]:
        """Each line's matrix, with the source as a last candidate."""
        if not self._sentences:
            return iter(())
        sources = batch.sources if batch.sources and self._needs.source else [""] * len(batch.sizes)
        lines = [
            [*batch.texts[start:stop], source]
            for (start, stop), source in zip(batch.spans(), sources, strict=True)
        ]
        return self._sentences.matrices(Batch(lines, batch.first))


def _with_unrated_as_average(scores: np.ndarray) -> np.ndarray:
    is_rated = ~np.isnan(scores)
    return np.where(is_rated, scores, scores[is_rated].mean() if is_rated.any() else 0.0)


def _bounded(scores: np.ndarray) -> np.ndarray:
    return scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
