"""Beam search with the host's rules, over only the hypotheses that can still win.

A line ends when its top beam ends and it has `n_best` finished hypotheses, or at its length cap.
Its state stays on the device, which is waited for once a step. Stacked members each have their own search.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from onmt_postens.decoder.combining import require_numbers
from onmt_postens.decoder.settings import DecodeSettings


class Beams(NamedTuple):
    """The hypotheses of one step. Each tensor is [searches, lines, beam]; a place in them is a cell."""

    #: The place, in its line's beam of the step before, of the hypothesis that each extends.
    parents: torch.Tensor
    words: torch.Tensor
    alive: torch.Tensor
    #: How many lines have a live hypothesis in any search.
    live_lines: int


class Continuations(NamedTuple):
    """Each cell's best next words. Those of a cell that is not alive mean nothing."""

    log_probs: torch.Tensor  # [searches, lines, beam, beam]
    words: torch.Tensor  # [searches, lines, beam, beam]
    #: The source position that each attends to most.
    focus: torch.Tensor  # [searches, lines, beam]


#: The flag says whether the end mark is among the words allowed.
Step = Callable[[Beams, bool], Continuations]


class Ending(NamedTuple):
    score: float
    log_prob: float
    #: With the end mark, unless the cap cut it off.
    words: list[int]
    focus: list[int]


def beam_search(
    extend: Step, start_words: torch.Tensor, caps: Sequence[int], end: int, settings: DecodeSettings
) -> list[list[list[Ending]]]:
    """For each search and line, `n_best` hypotheses, best first.

    `start_words` is [searches, lines], and `caps` are the lines' greatest lengths.
    """
    beam, device = settings.beam_size, start_words.device
    limits = [[cap, settings.length_divisor(cap)] for cap in caps]
    last_steps, last_divisors = torch.tensor(limits, dtype=torch.float64, device=device).chunk(2, 1)
    words = start_words[..., None].expand(-1, -1, beam)
    alive = (torch.arange(beam, device=device) == 0).expand_as(words)
    beams = Beams(torch.zeros_like(words), words, alive, len(caps))
    sums = alive.float().log()
    best_scores = last_steps.new_full((*start_words.shape, settings.n_best), -torch.inf)
    history: list[torch.Tensor] = []
    for step in itertools.count(1):
        found = extend(beams, step > settings.min_length)
        totals, chosen = (sums[..., None] + found.log_probs).flatten(2).topk(beam)
        parents, words = chosen // beam, found.words.flatten(2).gather(2, chosen)
        totals, going_on = totals.double(), (words != end) & (last_steps > step)
        scores = (totals / settings.length_divisor(step)).masked_fill_(going_on, -torch.inf)
        history.append(torch.stack([scores, totals, parents, words, found.focus.gather(2, parents)]))

        best_scores = torch.cat([best_scores, scores], 2).topk(settings.n_best).values
        to_beat = best_scores[..., -1:]
        # A sum only falls, and a hopeless row only ever displaces other hopeless ones: dropping it is exact.
        hopeful = totals / last_divisors.clamp(min=settings.length_divisor(step + 1)) > to_beat
        alive = hopeful & going_on & (going_on[..., :1] | to_beat.isinf())
        beams = Beams(parents, words, alive, int(alive.any(2).any(0).sum()))
        if not beams.live_lines:
            break
        sums = torch.where(alive, totals, -torch.inf).float()
    steps = torch.stack(history, 3).cpu()
    require_numbers(steps[1])
    return [_best_endings(search, settings.n_best) for search in steps.transpose(0, 1).numpy()]


def _best_endings(history: np.ndarray, count: int) -> list[list[Ending]]:
    """`history` holds the five records of `beam_search`, each [lines, steps, beam]."""
    scores, totals = history[:2]
    parents, words, focus = history[2:].astype(np.int64)
    line_count, step_count, beam = scores.shape
    # Of equal scores, the one that ended first comes first.
    ranked = np.argsort(-scores.reshape(line_count, -1), kind="stable")[:, :count]
    lines, (last_steps, last_places) = np.arange(line_count)[:, None], np.divmod(ranked, beam)

    paths, places = np.empty((2, line_count, count, step_count), np.int64), last_places
    for step in reversed(range(step_count)):
        paths[..., step] = words[lines, step, places], focus[lines, step, places]
        places = np.where(step <= last_steps, parents[lines, step, places], places)

    ends = lines, last_steps, last_places
    columns = (each.tolist() for each in (scores[ends], totals[ends], last_steps + 1, *paths))
    return [
        [
            Ending(score, total, written[:length], attended[:length])
            for score, total, length, written, attended in zip(*line, strict=True)
            if score > -np.inf
        ]
        for line in zip(*columns, strict=True)
    ]
