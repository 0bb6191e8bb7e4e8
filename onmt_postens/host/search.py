"""The host's searches, mended so that a line's result does not depend on the rest of its batch."""

from collections.abc import Sequence
from typing import Any

import torch
from onmt.translate.beam_search import BeamSearch
from onmt.translate.greedy_search import GreedySearch


def block_repeats(search: Any, log_probs: torch.Tensor) -> None:
    """The host's `block_ngram_repeats`, which never blocks single words, and overflows in half precision."""
    if search.block_ngram_repeat <= 0:
        return
    never = max(-1e21, torch.finfo(log_probs.dtype).min)
    first = max(0, len(search) - search.block_ngram_repeat + 1)
    for row, last_words in enumerate(search.alive_seq[:, first:].tolist()):
        if forbidden := search.forbidden_tokens[row].get(tuple(last_words)):
            log_probs[row, list(forbidden)] = never


class _PerLine:
    """Gives each line its own length cap, and keeps each hypothesis's summed log-probability.

    The host keeps only the score, from which penalties, temperature and prefixes cannot all be undone.
    """

    alive_seq: Any
    target_prefix: torch.Tensor | None
    max_length: int
    is_finished_list: list[list[bool]]

    def __init__(self, length_caps: Sequence[int], **options: Any) -> None:
        super().__init__(batch_size=len(length_caps), max_length=max(length_caps), **options)  # type: ignore[call-arg]
        # Relative to max_length, which the host raises by the length of a forced prefix.
        self._steps_short = [max(length_caps) - cap for cap in length_caps]
        self._summed: torch.Tensor | None = None  # [rows]
        #: By (line in the batch, token ids).
        self.log_probs: dict[tuple[int, tuple[int, ...]], float] = {}

    @property
    def batch_offset(self) -> torch.Tensor:
        """The line of each live row. The host passes it on to the translator's step."""
        raise NotImplementedError

    @property
    def _is_in_prefix(self) -> bool:
        """Then no rule may forbid the given word. A batch's prefixes are equally long, with an end mark."""
        return self.target_prefix is not None and self.alive_seq.size(1) < self.target_prefix.size(1)

    def block_ngram_repeats(self, log_probs: torch.Tensor) -> None:
        if not self._is_in_prefix:
            block_repeats(self, log_probs)

    def ensure_unk_removed(self, log_probs: torch.Tensor) -> None:
        if not self._is_in_prefix:
            super().ensure_unk_removed(log_probs)  # type: ignore[misc]

    def _at_cap(self, line: int) -> bool:
        return self.alive_seq.size(1) > self.max_length - self._steps_short[line]

    def ensure_max_length(self) -> None:
        width = len(self.is_finished_list[0])
        for index, line in enumerate(self.batch_offset[::width].tolist()):
            if self._at_cap(line):
                self.is_finished_list[index] = [True] * width

    def _extend_sums(self, step_log_probs: torch.Tensor, parents: torch.Tensor) -> None:
        gained = step_log_probs[parents, self.alive_seq[:, -1]].float()
        self._summed = gained if self._summed is None else self._summed[parents] + gained

    def _record_finished(self) -> None:
        assert self._summed is not None
        finished = [flag for flags in self.is_finished_list for flag in flags]
        rows = [row for row, flag in enumerate(finished) if flag]
        lines = self.batch_offset.tolist()
        for row, ids, total in zip(
            rows, self.alive_seq[rows, 1:].tolist(), self._summed[rows].tolist(), strict=True
        ):
            self.log_probs[lines[row], tuple(ids)] = total


class LineBeamSearch(_PerLine, BeamSearch):
    src_len: torch.Tensor

    @property
    def batch_offset(self) -> torch.Tensor:
        return self._batch_offset.repeat_interleave(self.beam_size)

    def advance(self, log_probs: torch.Tensor, attn: torch.Tensor | None) -> None:
        untouched = log_probs.clone()
        super().advance(log_probs, attn)
        self._extend_sums(untouched, self.select_indices)

    def update_finished(self) -> None:
        self._record_finished()
        super().update_finished()

    def beams_non_finished(self, i: int, *arguments: Any) -> bool:
        # The host indexes these by line though they have a row for each beam, and so reads another line's.
        row_lengths = self.src_len
        self.src_len = row_lengths[:: self.beam_size]
        goes_on = super().beams_non_finished(i, *arguments)
        self.src_len = row_lengths
        line = int(self._batch_offset[i]) if goes_on and self.n_best > self.beam_size else None
        if line is None or not self._at_cap(line):
            return goes_on
        # Fewer than n_best hypotheses exist within the cap; the host would crash.
        for score, ids, attention in sorted(self.hypotheses[line], key=lambda found: -found[0]):
            self.scores[line].append(score)
            self.predictions[line].append(ids)
            self.attention[line].append(attention)
        return False

    def remove_finished_batches(self, new: int, old: int, kept: torch.Tensor, *arguments: Any) -> None:
        super().remove_finished_batches(new, old, kept, *arguments)
        rows = [line * self.beam_size + beam for line in kept.tolist() for beam in range(self.beam_size)]
        assert self._summed is not None
        self._summed = self._summed[rows]
        # The host leaves these in place, so that a line inherits a finished line's blocked n-grams.
        self.forbidden_tokens: list[Any] = [self.forbidden_tokens[row] for row in rows]


class LineSampling(_PerLine, GreedySearch):
    def __init__(self, epsilon: float, **options: Any) -> None:
        super().__init__(**options)
        self._epsilon = epsilon

    def _pick(self, log_probs: torch.Tensor) -> Any:
        if self._epsilon:
            odds = (log_probs / (self.sampling_temp or 1)).softmax(1)
            log_probs = log_probs.masked_fill(odds < odds.amax(1, True).clamp(max=self._epsilon), -torch.inf)
        return super()._pick(log_probs)

    @property
    def batch_offset(self) -> torch.Tensor:
        return self.original_batch_idx

    def advance(self, log_probs: torch.Tensor, attn: torch.Tensor | None) -> None:
        untouched = log_probs.clone()
        super().advance(log_probs, attn)
        self._extend_sums(untouched, torch.arange(len(untouched), device=untouched.device))

    def update_finished(self) -> None:
        self._record_finished()
        super().update_finished()
        if not self.done and self._summed is not None:
            self._summed = self._summed[self.select_indices]
