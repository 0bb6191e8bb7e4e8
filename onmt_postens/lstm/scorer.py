"""One search step for a batch: one model or a runtime ensemble, over all words or a shortlist."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from onmt_postens.lstm.layout import Grid, PackedSources, Rows
from onmt_postens.lstm.network import Lineage, Network
from onmt_postens.lstm.output import ListedOutput, WholeOutput, best_columns, own_table
from onmt_postens.lstm.products import take
from onmt_postens.lstm.search import Continuations
from onmt_postens.lstm.shortlist import Shortlist
from onmt_postens.search.combining import combine, require_numbers

#: Finished lines stay in the tensors until they are this share of them, since dropping them is a copy.
_IDLE_SHARE = 0.3


@dataclass(frozen=True)
class Models:
    """What stays the same from batch to batch."""

    networks: Sequence[Network]
    outputs: Sequence[WholeOutput | ListedOutput]
    shortlist: Shortlist | None
    #: "EnsSum", "EnsMul", or None for the host's mean of logits.
    rule: str | None
    end: int
    banned: tuple[int, ...]
    beam_size: int
    device: torch.device


class BatchScorer:
    """`tokens` are the sources, longest first, and `ids` their numbers in the source vocabulary."""

    def __init__(self, models: Models, tokens: Sequence[Sequence[str]], ids: Sequence[Sequence[int]]) -> None:
        self._models = models
        sources = PackedSources(ids)
        self._states = [network.encode(sources) for network in models.networks]
        self._lines = np.arange(len(ids))
        self._padding = self._per_word(np.where(sources.present, 0, -np.inf))
        # The empty token between two spaces is no word to copy.
        empty = np.zeros(sources.present.shape)
        empty[sources.present] = [not token for line in tokens for token in line]
        self._empty = self._per_word(2 * len(models.networks) * empty)
        self._own_ids = own_table(models.shortlist, tokens) if models.shortlist else np.empty((len(ids), 0))
        self._own = [
            each.own_weights(self._own_ids) for each in models.outputs if isinstance(each, ListedOutput)
        ]
        if words := models.shortlist:
            columns = len(words.common) + self._own_ids.shape[1]
        else:
            columns = next(each.columns for each in models.outputs if isinstance(each, WholeOutput))
        # Kept for the whole batch: fresh memory of this size costs page faults at every step.
        shape = min(2, len(models.networks)), len(ids) * models.beam_size, columns
        self._buffers = torch.empty(shape, device=models.device)

    def step(self, rows: Rows, may_end: bool) -> Continuations:
        models = self._models
        self._drop_finished(rows.lines)
        grid = Grid(np.searchsorted(self._lines, rows.lines), len(self._lines), models.device)
        lineage = Lineage(rows.parents, *np.unique(rows.parents, return_inverse=True))
        attention = -self._empty
        for network, state in zip(models.networks, self._states, strict=True):
            attention = attention + network.step(state, rows.words, lineage, grid, self._padding)
        log_probs = self._joined(self._logits(grid))
        require_numbers(log_probs[:, 0])
        for word in (*models.banned, *([] if may_end else [models.end])):
            log_probs[:, self._column(word)] = -torch.inf
        best, columns = (each.cpu().numpy() for each in best_columns(log_probs, models.beam_size))
        focus = grid.gather(attention).argmax(1).cpu().numpy()
        return Continuations(best, self._words(columns, rows.lines), focus)

    def _logits(self, grid: Grid) -> Iterator[torch.Tensor]:
        """Each model's in turn. Those after the first overwrite one another."""
        for number, (output, state) in enumerate(zip(self._models.outputs, self._states, strict=True)):
            out = self._buffers[min(number, 1), : len(state.output)]
            if isinstance(output, ListedOutput):
                yield output.logits(state.output, grid, self._own[number], out)
            else:
                yield output.logits(state.output, out)

    def _joined(self, logits: Iterator[torch.Tensor]) -> torch.Tensor:
        if self._models.rule:
            return combine(self._models.rule, (torch.log_softmax(each, 1, out=each) for each in logits))
        mean = combine("EnsMul", logits) if len(self._states) > 1 else next(logits)
        return torch.log_softmax(mean, 1, out=mean)

    def _column(self, common_word: int) -> int:
        words = self._models.shortlist
        return int(np.searchsorted(words.common, common_word)) if words else common_word

    def _words(self, columns: np.ndarray, lines: np.ndarray) -> np.ndarray:
        if not (words := self._models.shortlist):
            return columns
        own = columns - len(words.common)
        common = words.common[np.minimum(columns, len(words.common) - 1)]
        return np.where(own < 0, common, self._own_ids[lines[:, None], np.maximum(own, 0)])

    def _drop_finished(self, live_rows: np.ndarray) -> None:
        live = np.unique(live_rows)
        if len(live) <= (1 - _IDLE_SHARE) * len(self._lines):
            kept, self._lines = np.searchsorted(self._lines, live), live
            self._padding, self._empty = take(self._padding, kept), take(self._empty, kept)
            self._own = [(take(weight, kept), take(bias, kept)) for weight, bias in self._own]
            for state in self._states:
                state.memory = take(state.memory, kept)

    def _per_word(self, values: np.ndarray) -> torch.Tensor:
        """[lines, source] as [lines, 1, source]."""
        return torch.from_numpy(values.astype(np.float32))[:, None].to(self._models.device)
