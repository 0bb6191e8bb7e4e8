"""One search step for a batch: of one model, a runtime ensemble, or a stack of members that search apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from onmt_postens.decoder.combining import combine
from onmt_postens.decoder.layout import LiveRows, PackedSources, Rows, take
from onmt_postens.decoder.network import Network
from onmt_postens.decoder.output import NEVER, Output, best_columns
from onmt_postens.decoder.rules import Rules
from onmt_postens.decoder.sampling import Sampler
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
    #: Their weights in that, in the order of the stacks; none if they are equal.
    shares: Sequence[float]
    rules: Rules
    device: torch.device
    dtype: torch.dtype
    #: Hypotheses a batch, unless -batch_size is given.
    batch_rows: int


class Source(NamedTuple):
    tokens: Sequence[str]
    #: Their numbers in the source vocabulary.
    ids: Sequence[int]
    #: The most words of its output.
    cap: int


class BatchScorer:
    """The lines come longest first. Without a `sampler`, a cell's choices are its best words."""

    def __init__(self, models: Models, lines: Sequence[Source], sampler: Sampler | None) -> None:
        self._models, self._sampler = models, sampler
        tokens, ids, self._caps = zip(*lines, strict=True)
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
        self._step = 0
        #: [searches, rows, steps]: what each row has read, if n-grams are blocked.
        self._written = self._held.new_zeros(1, len(ids), 0)

    def step(self, beams: Beams) -> Continuations:
        self._step += 1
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
        self._forbid(log_probs, rows)
        lift = torch.zeros_like(log_probs[..., 0])
        if models.rules.renormalises:
            lift = -log_probs.amax(2) + _log_softmax(log_probs).amax(2)
        if self._sampler:
            columns = self._sampler.draw(log_probs, rows.lines, models.output.unwritten)
            chosen = log_probs.gather(2, columns)
        else:
            for column in models.output.unwritten:
                log_probs[..., column].fill_(-torch.inf)
            # `generate` fills the place of a hypothesis that ends.
            count = beams.words.size(2) + (models.rules.early_stopping is not None)
            chosen, columns = best_columns(log_probs, count)
        if models.rules.early_stopping is not None:
            # Its rules may leave so few words that a spare column is chosen.
            is_spare = chosen < NEVER / 2
            chosen, columns = chosen.masked_fill(is_spare, -torch.inf), columns.masked_fill(is_spare, 0)
        return Continuations(*map(rows.by_cell, (chosen, models.output.words(columns), focus, lift)))

    def _forbid(self, log_probs: torch.Tensor, rows: Rows) -> None:
        rules, column = self._models.rules, self._models.output.column
        for word in rules.banned if self._step > rules.min_length else (*rules.banned, rules.end):
            log_probs[..., column(word)].fill_(-torch.inf)
        if size := rules.blocked_ngram:  # Then the columns are the words.
            self._written = torch.cat([take(self._written, rows.parents), rows.words[..., None]], 2)
            if self._step >= size:
                ngrams = self._written.unfold(2, size, 1)
                repeats = (ngrams[..., :-1] == self._written[:, :, None, self._step - size + 1 :]).all(3)
                log_probs.scatter_add_(2, ngrams[..., -1], (~repeats).float().log_())
        if rules.forced_first is not None and self._step == 1:
            log_probs.fill_(-torch.inf)[..., column(rules.forced_first)].fill_(0)
        if rules.forced_last is not None and self._step in self._caps:
            at_cap = torch.tensor(self._caps, device=log_probs.device)[rows.lines] == self._step
            log_probs.masked_fill_(at_cap[:, None], -torch.inf)
            log_probs[..., column(rules.forced_last)].masked_fill_(at_cap, 0)

    def _log_probs(self, stacks: Iterator[torch.Tensor]) -> torch.Tensor:
        """[searches, rows, columns]"""
        logits = (stack.float() for stack in stacks)
        if not self._models.joined:
            return _log_softmax(next(logits))
        if self._models.rule:
            members = (each for stack in logits for each in _log_softmax(stack).split(1))
            return combine(self._models.rule, members, self._models.shares)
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
