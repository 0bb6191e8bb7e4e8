"""A selector that writes a new output from the candidates' pieces."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.selection.batch import Batch, Line, Sources
from onmt_postens.selection.eligibility import eligible
from onmt_postens.selection.fusible import FusibleSelector, LikelyReference
from onmt_postens.selection.fusion.search import Fusion, FusionSettings, fuse
from onmt_postens.selection.post_ensemble import PostEnsemble
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.spans import spans_in


class Fuser(Selector):
    """`inner` picks the winner, and splices improve it. Where they give no new text, its choice stands."""

    def __init__(self, inner: FusibleSelector, settings: FusionSettings) -> None:
        super().__init__(inner.name)
        self.inner = inner
        self.needs_names = inner.needs_names
        self.is_unscaled = inner.is_unscaled
        self.tells_two_apart = inner.tells_two_apart
        self.constraints = inner.constraints
        self._settings = settings

    def check_members(self, names: Sequence[str]) -> None:
        self.inner.check_members(names)

    def check_lines(self, lines: Sequence[Line]) -> None:
        self.inner.check_lines(lines)

    def score(self, batch: Batch) -> np.ndarray:
        return self.inner.score(batch)

    def shares(self, batch: Batch) -> np.ndarray | None:
        return self.inner.shares(batch)

    def best_texts(self, lines: Sequence[Line], sources: Sources = None) -> list[str]:
        return [selection.text for selection in self.select_many(lines, sources)]

    def best_candidates(
        self, lines: Sequence[Sequence[Candidate]], sources: Sources = None
    ) -> list[Candidate]:
        return list(map(Candidate, self.best_texts(lines, sources)))

    def selections(self, batch: Batch) -> list[Selection]:
        scores = self.score(batch)
        shares = self.inner.shares(batch)
        # A text that may not win gives no pieces either.
        votes = ((batch.equal_votes() if shares is None else shares) * eligible(batch)).tolist()
        spans = list(batch.spans())
        winners = (self.winners(batch, scores) - batch.bounds[:-1]).tolist()
        sources: Sequence[str | None] = batch.sources or [None] * len(spans)
        lines = zip(spans, winners, sources, self.inner.likely_references(batch), strict=True)
        fusions = [
            self._fused(batch, slice(start, stop), votes, winner, source, aim)
            for (start, stop), winner, source, aim in lines
        ]
        if isinstance(self.inner, PostEnsemble) and self.inner.kernel.judges_fusion:
            fusions = _judged(self.inner, batch, votes, winners, fusions)
        bases = [
            fusion.pieces[0] if fusion else winner for fusion, winner in zip(fusions, winners, strict=True)
        ]
        selections = self.inner.selections_of(batch, scores, batch.bounds[:-1] + bases)
        return [
            dataclasses.replace(selection, text=fusion.text, pieces=fusion.pieces) if fusion else selection
            for selection, fusion in zip(selections, fusions, strict=True)
        ]

    def _fused(
        self,
        batch: Batch,
        line: slice,
        votes: list[float],
        winner: int,
        source: str | None,
        aim: LikelyReference | None,
    ) -> Fusion | None:
        texts = batch.texts[line]
        if texts[winner] != batch.written[line][winner]:  # A splice would part it from its reasoning.
            return None
        fusion = fuse(texts, votes[line], winner, aim, self._settings)
        if fusion and source and not spans_in(source) & spans_in(texts[winner]) <= spans_in(fusion.text):
            return None
        if fusion and self.constraints:
            fused, own = self.constraints.breaches([fusion.text, texts[winner]], source)
            return fusion if fused <= own else None
        return fusion

    def undone(self, line: Line, source: str, fused: Selection) -> Selection:
        """What the method alone chooses from the line, with the fused text marked as vetoed."""
        batch = Batch([line], sources=[source], constraints=self.constraints)
        scores = np.array(fused.scores)
        (selection,) = self.inner.selections_of(batch, scores, self.winners(batch, scores))
        return dataclasses.replace(selection, vetoed=fused.text)


def _judged(
    inner: PostEnsemble, batch: Batch, votes: list[float], winners: list[int], fusions: list[Fusion | None]
) -> list[Fusion | None]:
    """Without those that the kernel finds worse than their line's winner."""
    if not any(fusions):
        return fusions
    # Each new text joins its line as a last candidate, without a vote. An empty line is not scored.
    lines, shares = [], []
    for fusion, (start, stop) in zip(fusions, batch.spans(), strict=True):
        lines.append([*batch.texts[start:stop], fusion.text] if fusion else [""])
        shares += [*votes[start:stop], 0.0] if fusion else [1.0]
    extended = Batch(lines, batch.first, batch.sources)
    by_line = np.split(inner.similarities(extended, np.array(shares)), extended.bounds[1:-1])
    return [
        fusion if fusion and scores[-1] >= scores[winner] else None
        for fusion, scores, winner in zip(fusions, by_line, winners, strict=True)
    ]
