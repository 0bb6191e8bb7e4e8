"""Lets the members' checkpoints turn down a fused text that they find unlikely."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from onmt_postens.candidates import Selection
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.search.member import Candidates, MemberSpec

#: Jurors stay loaded together, so their number must not grow with the members'.
JURORS = 3
#: How far, in nats a token, a fused text may fall below the least likely text that it was cut from.
MARGIN = 0.25


class Jury:
    """The first checkpoints among the members. Without any, nothing is vetoed."""

    def __init__(self, specs: Sequence[MemberSpec], device: str) -> None:
        able = {path: spec.settings for spec in specs if spec.weight != 0 for path in spec.checkpoints}
        self._jurors = [(path, settings) for path, settings in able.items() if _can_score(path)][:JURORS]
        self._device = device

    @functools.cached_property
    def _scorers(self) -> list[Any]:
        from onmt_postens.host.scoring import OutputScorer

        return [OutputScorer(path, settings, self._device) for path, settings in self._jurors]

    def review(self, sources: Sequence[str], lines: Candidates, chosen: list[Selection]) -> list[Selection]:
        """The selections, with the winner's own text in place of each unlikely fused one."""
        cases = {
            number: [selection.text, *(lines[number][piece].text for piece in selection.pieces)]
            for number, selection in enumerate(chosen)
            if selection.fused
        }
        if not cases or not self._jurors:
            return chosen
        pairs = [(sources[number], text) for number, texts in cases.items() for text in texts]
        verdicts = [scorer.mean_log_probs(*zip(*pairs, strict=True)) for scorer in self._scorers]
        means, reviewed = iter(np.mean(verdicts, axis=0).tolist()), list(chosen)
        for number, texts in cases.items():
            fused, *pieces = (next(means) for _ in texts)
            if fused < min(pieces) - MARGIN:
                reviewed[number] = dataclasses.replace(
                    chosen[number], text=texts[1], pieces=(), vetoed=texts[0]
                )
        return reviewed


def _can_score(path: str) -> bool:
    vocab = open_checkpoint(path).vocab
    return vocab["data_task"] == "seq2seq" and not vocab.get("src_feats")
