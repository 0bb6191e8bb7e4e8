"""The searches: the host's beam search, that of transformers' `generate`, and sampling.

Their state stays on the device, which is waited for once a step. Stacked members each have their own search.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from onmt_postens.decoder.combining import require_numbers
from onmt_postens.decoder.rules import Rules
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
    """Each cell's best next words, or those that its samples drew. A cell that is not alive has nonsense."""

    log_probs: torch.Tensor  # [searches, lines, beam, choices]
    words: torch.Tensor  # [searches, lines, beam, choices]
    #: The source position that each attends to most.
    focus: torch.Tensor  # [searches, lines, beam]
    #: What `Rules.renormalises` has added to its log-probabilities.
    lift: torch.Tensor  # [searches, lines, beam]


Step = Callable[[Beams], Continuations]
#: Of each step: scores (-inf unless it ends there), log-probabilities, parents, words and focus.
#: Each is [searches, lines, places], and the first places are the next step's cells.
_Records = Iterator[list[torch.Tensor]]


class Ending(NamedTuple):
    score: float
    log_prob: float
    #: With the end mark, unless the cap cut it off.
    words: list[int]
    focus: list[int]


def search(
    extend: Step, start_words: torch.Tensor, caps: Sequence[int], rules: Rules, settings: DecodeSettings
) -> list[list[list[Ending]]]:
    """For each search and line, `n_best` hypotheses, best first.

    `start_words` is [searches, lines], and `caps` are the lines' greatest lengths.
    """
    words = start_words[..., None].expand(-1, -1, settings.beam_size)
    alive = (torch.arange(settings.beam_size, device=words.device) == 0).expand_as(words)
    limits = torch.tensor(
        [[cap, rules.length_divisor(cap)] for cap in caps], dtype=torch.float64, device=words.device
    )
    kind = (
        _samples if settings.samples else _hosts_beams if rules.early_stopping is None else _generates_beams
    )
    records = kind(
        extend, Beams(torch.zeros_like(words), words, alive, len(caps)), limits, rules, settings.n_best
    )
    steps = torch.stack(list(map(torch.stack, records)), 3).cpu()
    require_numbers(steps[1])
    return [_best_endings(each, settings.n_best) for each in steps.transpose(0, 1).numpy()]


def _hosts_beams(extend: Step, beams: Beams, limits: torch.Tensor, rules: Rules, n_best: int) -> _Records:
    """A line ends when its top beam ends and it has `n_best` finished hypotheses."""
    last_steps, last_divisors = limits.chunk(2, 1)
    sums = beams.alive.float().log()
    best_scores = limits.new_full((*sums.shape[:2], n_best), -torch.inf)
    for step in itertools.count(1):
        found = extend(beams)
        totals, chosen = (sums[..., None] + found.log_probs).flatten(2).topk(sums.size(2))
        parents, words = chosen // found.words.size(3), found.words.flatten(2).gather(2, chosen)
        totals, going_on = totals.double(), (words != rules.end) & (last_steps > step)
        scores = (totals / rules.length_divisor(step)).masked_fill_(going_on, -torch.inf)
        yield [scores, totals, parents, words, found.focus.gather(2, parents)]

        best_scores = torch.cat([best_scores, scores], 2).topk(n_best).values
        to_beat = best_scores[..., -1:]
        # A sum only falls, and a hopeless row only ever displaces other hopeless ones: dropping it is exact.
        hopeful = totals / last_divisors.clamp(min=rules.length_divisor(step + 1)) > to_beat
        beams = _beams(parents, words, hopeful & going_on & (going_on[..., :1] | to_beat.isinf()))
        if not beams.live_lines:
            return
        sums = torch.where(beams.alive, totals, -torch.inf).float()


def _generates_beams(extend: Step, beams: Beams, limits: torch.Tensor, rules: Rules, n_best: int) -> _Records:
    """The beam stays full. A line ends when as many have finished, and none that goes on looks better."""
    last_steps, last_divisors = limits.chunk(2, 1)
    sums = beams.alive.float().log()
    beam, lifts, best_scores = (
        sums.size(2),
        torch.zeros_like(sums),
        torch.full_like(sums, -torch.inf).double(),
    )
    for step in itertools.count(1):
        found = extend(beams)
        totals, words = (sums[..., None] + found.log_probs).flatten(2), found.words.flatten(2)
        ends = (words == rules.end) | (last_steps <= step)
        sums, going_on = totals.masked_fill(ends, -torch.inf).topk(beam)
        best = totals.topk(beam).indices
        chosen = torch.cat([going_on, best], 2)
        parents, words, totals = (
            chosen // found.words.size(3),
            words.gather(2, chosen),
            totals.gather(2, chosen).double(),
        )
        lifts = (lifts[..., :beam] + found.lift).gather(2, parents)
        divisor = rules.length_divisor(step)
        ended = torch.where(ends.gather(2, best), totals[..., beam:] / divisor, -torch.inf)
        scores = torch.cat([torch.full_like(ended, -torch.inf), ended], 2)
        yield [scores, totals - lifts, parents, words, torch.zeros_like(words)]

        best_scores = torch.cat([best_scores, ended], 2).topk(beam).values
        worst = best_scores[..., -1:]
        # Hopeless rows stay while any has hope, since their endings bring the stop nearer.
        at_best = sums[..., :1] / last_divisors.clamp(min=divisor)
        is_open = at_best > best_scores[..., n_best - 1, None]
        if rules.early_stopping is True or beam == 1:
            is_open &= worst.isinf()
        elif rules.early_stopping != "never":
            is_open &= sums[..., :1] / divisor > worst
        beams = _beams(parents[..., :beam], words[..., :beam], is_open & sums.isfinite())
        if not beams.live_lines:
            return
        sums = sums.masked_fill(~beams.alive, -torch.inf)


def _samples(extend: Step, beams: Beams, limits: torch.Tensor, rules: Rules, n_best: int) -> _Records:
    """A cell is a sample. Of those that have drawn the same words, only the first is alive: their leader."""
    count = beams.words.size(2)
    places = torch.arange(count, device=limits.device)
    leaders, sums, going_on = (
        beams.parents,
        torch.zeros_like(beams.words).double(),
        torch.ones_like(beams.alive),
    )
    for step in itertools.count(1):
        found, chosen = extend(beams), leaders * count + places
        words = found.words.flatten(2).gather(2, chosen)
        sums = sums + found.log_probs.flatten(2).gather(2, chosen).masked_fill_(~going_on, 0)
        ends = going_on & ((words == rules.end) | (limits[:, :1] <= step))
        scores = torch.where(ends, sums / rules.length_divisor(step), -torch.inf)
        yield [scores, sums, leaders, words, found.focus.gather(2, leaders)]

        going_on = going_on & ~ends
        prefixes = (words * count + leaders).masked_fill_(~going_on, -1)
        parents, leaders = leaders, (prefixes[..., None] == prefixes[..., None, :]).byte().argmax(3)
        beams = _beams(parents, words, going_on & (leaders == places))
        if not beams.live_lines:
            return


def _beams(parents: torch.Tensor, words: torch.Tensor, alive: torch.Tensor) -> Beams:
    return Beams(parents, words, alive, int(alive.any(2).any(0).sum()))


def _best_endings(history: np.ndarray, count: int) -> list[list[Ending]]:
    """`history` holds the five `_Records` of one search, each [lines, steps, places]."""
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
