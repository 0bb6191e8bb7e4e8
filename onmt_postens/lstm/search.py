"""Beam search with the host's rules, over only the hypotheses that can still win.

A line ends when its top beam ends and it has `n_best` finished hypotheses, or at its length cap.
"""

import bisect
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onmt_postens.lstm.layout import Rows
from onmt_postens.search.settings import DecodeSettings


class Continuations(NamedTuple):
    """Each row's best next words."""

    log_probs: np.ndarray  # [rows, beam]
    words: np.ndarray  # [rows, beam]
    #: The source position that each row attends to most.
    focus: np.ndarray  # [rows]


#: Gives the rows' continuations. The flag says whether the end mark is among the words allowed.
Step = Callable[[Rows, bool], Continuations]


class Hypothesis(NamedTuple):
    score: float
    log_prob: float
    #: With the end mark, unless the cap cut it off.
    words: list[int]
    focus: list[int]


class _Ending(NamedTuple):
    score: float
    log_prob: float
    step: int
    row: int
    word: int


def beam_search(
    extend: Step, caps: np.ndarray, start: int, end: int, settings: DecodeSettings
) -> list[list[Hypothesis]]:
    """Each line's `n_best` hypotheses, best first. `caps` are the lines' greatest lengths."""
    everyone = np.arange(len(caps))
    rows, sums = Rows(everyone, everyone, np.full(len(caps), start)), np.zeros(len(caps), np.float32)
    endings: list[list[_Ending]] = [[] for _ in caps]
    to_beat = np.full(len(caps), -np.inf)
    history = []
    for step in itertools.count(1):
        found = extend(rows, step > settings.min_length)
        history.append((rows.parents.tolist(), rows.words.tolist(), found.focus.tolist()))
        lines, totals, parents, words = _best_of_each_line(
            rows.lines, sums[:, None] + found.log_probs, found.words
        )

        ended = (words == end) | (step >= caps[lines, None])
        penalty = float(_length_penalty(settings, step))
        details = (each[ended].tolist() for each in (totals, parents, words))
        for line, total, row, word in zip(lines[np.nonzero(ended)[0]].tolist(), *details, strict=True):
            own = endings[line]
            bisect.insort(own, _Ending(total / penalty, total, step, row, word), key=lambda each: -each.score)
            if len(own) >= settings.n_best:
                del own[settings.n_best :]
                to_beat[line] = own[-1].score

        # A sum only falls, and a hopeless row only ever displaces other hopeless ones: dropping it is exact.
        kindest = np.maximum(_length_penalty(settings, step + 1), _length_penalty(settings, caps[lines]))
        hopeful = totals / kindest[:, None] >= to_beat[lines, None]
        stopped = ended[:, 0] & (to_beat[lines] > -np.inf)
        alive = hopeful & ~ended & ~stopped[:, None]
        if not alive.any():
            break
        rows, sums = Rows(lines[np.nonzero(alive)[0]], parents[alive], words[alive]), totals[alive]
    return [[_traced(ending, history) for ending in own] for own in endings]


def _best_of_each_line(lines: np.ndarray, totals: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, ...]:
    """The live lines, and for each its best continuations' sums, parent rows and words: [lines, beam]."""
    beam = totals.shape[1]
    live, first, places = np.unique(lines, return_index=True, return_inverse=True)
    table = np.full((len(live), beam, beam), -np.inf, np.float32)
    table[places, np.arange(len(lines)) - first[places]] = totals
    slots, ranks = np.divmod(np.argsort(-table.reshape(len(live), -1), kind="stable")[:, :beam], beam)
    parents = first[:, None] + slots
    return live, totals[parents, ranks], parents, words[parents, ranks]


def _length_penalty(settings: DecodeSettings, steps: int | np.ndarray) -> np.ndarray:
    length = np.asarray(steps) + 1.0  # the host counts the start mark
    if settings.length_penalty == "none":
        return np.ones_like(length)
    return ((5 + length) / 6 if settings.length_penalty == "wu" else length) ** settings.alpha


def _traced(ending: _Ending, history: list[tuple[list[int], list[int], list[int]]]) -> Hypothesis:
    words, focus, row, word = [], [], ending.row, ending.word
    for parents, inputs, attended in reversed(history[: ending.step]):
        words.append(word)
        focus.append(attended[row])
        row, word = parents[row], inputs[row]
    return Hypothesis(ending.score, ending.log_prob, words[::-1], focus[::-1])
