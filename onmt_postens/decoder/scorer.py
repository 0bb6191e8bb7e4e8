"""One search step for a batch: of one model, a runtime ensemble, or a stack of members that search apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from onmt_postens.decoder.combining import combine
from onmt_postens.decoder.layout import LiveRows, PackedSources, Rows
from onmt_postens.decoder.network import Network
from onmt_postens.decoder.output import Output, best_columns
from onmt_postens.decoder.search import Beams, Continuations

#: Finished lines stay in the tensors until they are this share of them, since dropping them is a copy.
_IDLE_SHARE = 0.3


@dataclass(frozen=True)
class Models:
    """What stays the same from batch to batch."""

    stacks: Sequence[Network]
    output: Output
    #: Whether all checkpoints are joined in one search. Otherwise there is one stack, and each has its own.
    joined: bool
    #: How they are joined: "EnsSum", "EnsMul", or None for the host's mean of logits.
    rule: str | None
    end: int
    banned: tuple[int, ...]
    device: torch.device
    dtype: torch.dtype
    #: Hypotheses a batch, unless -batch_size is given.
    batch_rows: int


class BatchScorer:
    """`tokens` are the sources, longest first, and `ids` their numbers in the source vocabulary."""

    def __init__(self, models: Models, tokens: Sequence[Sequence[str]], ids: Sequence[Sequence[int]]) -> None:
        self._models = models
        sources = PackedSources(ids, models.device)
        self._held = torch.arange(len(ids), device=models.device)
        self._rows: Rows | None = None
        masks = np.full((2, *sources.present.shape), -np.inf, np.float32)
        masks[0, sources.present] = 0
        # The empty token between two spaces is no word to copy.
        masks[1, sources.present] = [0 if token else -np.inf for line in tokens for token in line]
        #: [2, lines, 1, source]: what attention may read, and what -replace_unk may copy.
        self._masks = torch.from_numpy(masks[:, :, None]).to(models.device, models.dtype)
        self._states = [stack.encode(sources, self._masks[0]) for stack in models.stacks]
        models.output.start_batch(tokens)
        self._end = models.output.column(models.end)
        self._banned = [*map(models.output.column, models.banned), *models.output.unwritten]

    def step(self, beams: Beams, may_end: bool) -> Continuations:
        models = self._models
        if beams.live_lines <= (1 - _IDLE_SHARE) * len(self._held):
            self._drop_finished(beams)
        layout = LiveRows if models.device.type == "cpu" else Rows
        rows = self._rows = layout(beams, self._held, self._rows)
        padding, uncopied = self._masks
        hidden, attentions = zip(*(state.step(rows, padding) for state in self._states), strict=True)
        attention = torch.cat(attentions).sum(0, keepdim=True) if models.joined else attentions[0]
        focus = rows.by_row(attention + uncopied).argmax(2)

        log_probs = self._log_probs(models.output.logits(hidden, rows))
        for column in self._banned if may_end else [*self._banned, self._end]:
            log_probs[..., column].fill_(-torch.inf)
        best, columns = best_columns(log_probs, beams.words.size(2))
        return Continuations(*map(rows.by_cell, (best, models.output.words(columns), focus)))

    def _log_probs(self, stacks: Iterator[torch.Tensor]) -> torch.Tensor:
        """[searches, rows, columns]"""
        logits = (stack.float() for stack in stacks)
        if not self._models.joined:
            return _log_softmax(next(logits))
        if self._models.rule:
            return combine(
                self._models.rule, (each for stack in logits for each in _log_softmax(stack).split(1))
            )
        return _log_softmax(combine("EnsMul", (each for stack in logits for each in stack.split(1))))

    def _drop_finished(self, beams: Beams) -> None:
        is_finished = ~beams.alive.any(2).any(0)[self._held]
        # Unlike `nonzero`, this does not wait for the device.
        kept = is_finished.byte().argsort(stable=True)[: beams.live_lines]
        self._held, self._masks = self._held[kept], self._masks.index_select(1, kept)
        self._models.output.keep_lines(kept)
        for state in self._states:
            state.keep_lines(kept)


def _log_softmax(logits: torch.Tensor) -> torch.Tensor:
    return torch.log_softmax(logits, 2, out=logits)
