"""Single lines as the report shows them: the candidates by rank, and what fusion changed."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.evaluation.layout import plane_layout
from onmt_postens.evaluation.member_traits import word_cosines
from onmt_postens.evaluation.report.edits import fusion_edits
from onmt_postens.evaluation.report.subsets import Run
from onmt_postens.evaluation.rows import Row
from onmt_postens.evaluation.scoreboard import Pool, Scoreboard
from onmt_postens.selection.selector import TIE

#: These two keep the page small enough to open at once.
_BROWSED_CANDIDATES, _CANDIDATES_A_LINE = 30_000, 64


#: The board, and the run's row on it. None without references or scores.
Judging = tuple[Scoreboard, Row] | None
#: Each candidate's score, the output's, the best candidate's place, and its lead over the output.
_Judged = tuple[list[Any], float | None, int, float]


def browsed_lines(judging: Judging, run: Run, selections: Sequence[Selection]) -> list[dict[str, Any]]:
    """As many of the first lines as the page has room for."""
    sizes = np.cumsum([min(len(line), _CANDIDATES_A_LINE) for line in run.pool])
    count = int(np.searchsorted(sizes, _BROWSED_CANDIDATES, "right"))
    judged = _judged(*judging, run.pool[:count]) if judging else itertools.repeat(None)
    numbers = judging[0].lines if judging else range(count)
    shown = [_line(run, place, numbers[place], selections[place], next(judged)) for place in range(count)]
    cosines = word_cosines([[text for _, text, *_ in line["candidates"]] for line in shown])
    for line, own in zip(shown, cosines, strict=True):
        for candidate, point in zip(line["candidates"], plane_layout(own).round(3).tolist(), strict=True):
            candidate += point
    return shown


def _line(
    run: Run, number: int, in_files: int, selection: Selection, scored: _Judged | None
) -> dict[str, Any]:
    line = run.pool[number]
    texts = [each.text for each in line]
    judged, chosen, best, missed = scored or ([None] * len(line), None, selection.index, 0.0)
    ranks = _ranks(line, selection, run.selector.is_unscaled)
    used = {*selection.pieces, selection.index, best}
    order = [*ranks, *(place for place in range(len(line)) if place not in ranks)]
    order = [place for count, place in enumerate(order) if count < _CANDIDATES_A_LINE or place in used]
    labels = _score_labels({ranks[place]: selection.scores[place] for place in order if place in ranks})
    # A list a candidate, since keys would double the page's size. lines.js names the fields.
    candidates = [
        [line[place].member, texts[place], ranks.get(place), labels.get(ranks.get(place, 0)), judged[place]]
        for place in order
    ]
    edits = fusion_edits(selection.text, {order.index(place): texts[place] for place in selection.pieces})
    return {
        "number": in_files + 1,
        "source": None if run.sources is None else run.sources[number],
        "references": [lines[number] for lines in run.references],
        "text": selection.text,
        "edits": edits,
        "judged": chosen,
        "missed": missed,
        "best": order.index(best) if missed else None,
        "agreement": None if selection.agreement is None else round(selection.agreement, 3),
        "candidates": candidates,
        "candidate_count": len(line),
        "chosen": order.index(selection.index),
        **({"why": _why(line, selection, ranks)} if selection.reasons else {}),
    }


def _judged(board: Scoreboard, row: Row, pool: Pool) -> Iterator[_Judged]:
    """For the board's first lines."""
    metric, sizes = board.metric, list(map(len, pool))
    numbers = np.arange(len(pool)).repeat(sizes).tolist()
    every = board.row_of("", [each for line in pool for each in line], lines=numbers).scores
    by_line = np.split(metric.line_scores(every), np.cumsum(sizes)[:-1])
    outputs = metric.line_scores(row.scores[: len(pool)]).round(metric.digits - 1).tolist()
    for scores, chosen in zip(by_line, outputs, strict=True):
        judged = scores.round(metric.digits - 1).tolist()
        best = int(np.where(np.isnan(scores), -np.inf, metric.sign * scores).argmax())
        yield judged, chosen, best, round(max(0.0, metric.sign * (judged[best] - chosen)), metric.digits - 1)


def _why(line: Sequence[Candidate], selection: Selection, ranks: dict[int, int]) -> dict[str, Any]:
    """The lead is the reasons' sum, since `index` may be another candidate once fusion has been at work."""
    rival = selection.runner_up
    lead = sum(amount for _, amount in selection.reasons)
    return {
        "rival": None if rival is None else {"member": line[rival].member, "rank": ranks.get(rival)},
        "lead": None if abs(lead) < TIE else _amount(lead).removeprefix("+"),
        "reasons": [[cause, _amount(amount)] for cause, amount in selection.reasons],
    }


def _amount(number: float) -> str:
    return np.format_float_positional(number, precision=3, fractional=False, trim="-", sign=True)


def _ranks(line: Sequence[Candidate], selection: Selection, is_unscaled: bool) -> dict[int, int]:
    """Positions and their ranks by score alone, best first. Equal scores share one.

    `Selector.ranking` will not do: it puts first the text that a fused one was built on, whatever its score.
    Candidates that cannot win, being empty or without a vote, have no rank.
    """
    scores = selection.scores
    able = [place for place, each in enumerate(line) if each.text.strip() and math.isfinite(scores[place])]
    ranks, rank, least_tie = {}, 0, math.inf
    for count, place in enumerate(sorted(able, key=lambda place: -scores[place]), 1):
        if scores[place] < least_tie:
            rank, least_tie = count, scores[place] - TIE * (min(abs(scores[place]), 1) if is_unscaled else 1)
        ranks[place] = rank
    return dict(sorted(ranks.items(), key=lambda item: (item[1], item[0] != selection.index, item[0])))


def _score_labels(by_rank: dict[int, float]) -> dict[int, str]:
    """Each rank's score, with enough digits to tell the ranks apart."""
    style = (
        "f" if 0.01 <= max(map(abs, by_rank.values()), default=0) < 1e6 or not any(by_rank.values()) else "e"
    )
    for digits in range(3, 17):
        labels = {rank: f"{score:.{digits}{style}}" for rank, score in by_rank.items()}
        if len(set(map(float, labels.values()))) == len(labels):
            return labels
    return {rank: repr(score) for rank, score in by_rank.items()}
