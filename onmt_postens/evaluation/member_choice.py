"""Which members to keep, and what each number of them scores on lines that had no part in the choice."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onmt_postens.candidates import Candidate, member_order
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.references import LabelledPool
from onmt_postens.files.tables import Column, Table, render
from onmt_postens.selection.learned.families import BEST_MEMBER
from onmt_postens.spelling import spelled

#: Each member that is added gains less, so the larger numbers are tried more sparsely.
_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128)


@dataclass(frozen=True)
class ScoredPool:
    pool: LabelledPool
    #: By line and candidate. Higher is better, and NaN is unrated.
    scores: Sequence[np.ndarray]

    def of_members(self, members: Sequence[str]) -> "ScoredPool":
        lines = self.pool.lines
        places = [[place for place, each in enumerate(line) if each.member in members] for line in lines]
        kept = [[line[place] for place in own] for line, own in zip(lines, places, strict=True)]
        scores = [scores[own] for scores, own in zip(self.scores, places, strict=True)]
        for number in (number for number, own in enumerate(places) if not own):
            kept[number], scores[number] = [Candidate("", members[0])], np.array([np.nan])
        return ScoredPool(dataclasses.replace(self.pool, lines=kept), scores)


#: Given a pool and some folds: by line, on those folds, the score of what was fitted on the other folds.
#: NaN leaves a line out.
HeldOutScores = Callable[[ScoredPool, Sequence[int]], np.ndarray]


@dataclass(frozen=True)
class MemberChoice:
    #: All the members, in the order in which they are kept.
    order: list[str]
    keep: int
    #: What chose among the members' outputs.
    selector: str
    #: By the number of members.
    held_out: dict[int, float]

    @property
    def dropped(self) -> tuple[str, ...]:
        return tuple(self.order[self.keep :])

    def report(self, sign: int = 1) -> dict[str, Any]:
        """For the fitted file. `sign` puts the scores back in the labels' own units."""
        rows = [{"members": size, "score": sign * score} for size, score in self.held_out.items()]
        return {
            "order": self.order,
            "keep": self.keep,
            "selector": self.selector,
            "by_number_of_members": rows,
        }


def members_notes(fitted_report: dict[str, Any]) -> list[str]:
    """A second table, as lines to stand under that of `tune` or `learn`. There is none without `--keep`."""
    if "members" not in fitted_report:
        return []
    alone = fitted_report["best_member"] if fitted_report.get("kept") == BEST_MEMBER else None
    return ["", *render(_members_table(fitted_report["members"], alone)).splitlines()]


def _members_table(report: dict[str, Any], alone: str | None) -> Table:
    """`alone` is the member that the selector always chooses, if there is one."""
    order, keep, rows, before = report["order"], report["keep"], [], 0
    for row in report["by_number_of_members"]:
        size = row["members"]
        added = ", ".join(order[before:size]) if size - before <= 4 else f"{size - before} more"
        rows.append({**row, "added": added, "remark": "kept" if size == keep and not alone else ""})
        before = size
    columns = [Column("members", "Members", "d"), Column("score", "Held out", "#.4g")]
    notes = [
        f"Scores are for {report['selector']}. Each fold chose its own members, without its held-out lines.",
        f"With {keep} members that is not clearly better than {alone}, so run {alone} alone."
        if alone
        else f"Kept {', '.join(order[:keep])}. With this file, the others are not decoded.",
    ]
    return Table([*columns, Column("added", "Adding"), Column("remark", "Remark")], rows, notes)


def kept_members(scored: ScoredPool, keep: int, *, can_rerank: bool = False) -> list[str]:
    """With `can_rerank`, one member is enough if it has several outputs a line."""
    order = _greedy_order(scored, np.ones(len(scored.scores), bool))
    if keep > len(order):
        raise UsageError(f"{spelled('keep')} is {keep}, but there are only {len(order)} members")
    has_several = any(each.rank for line in scored.pool.lines for each in line if each.member == order[0])
    if keep == 1 and not (can_rerank and has_several):
        raise UsageError(f"{spelled('keep', 1)} leaves no ensemble; run {order[0]}, the best member, alone")
    return order[:keep]


def choose_members(
    scored: ScoredPool, keep: int, folds: np.ndarray, selector: str, held_out: HeldOutScores
) -> MemberChoice:
    """`folds` has each line's fold, and `selector` names what `held_out` fits."""
    order = _greedy_order(scored, np.ones(len(folds), bool))
    orders = [_greedy_order(scored, folds != fold) for fold in np.unique(folds)]
    sizes = sorted({keep, len(order), *(size for size in _SIZES if size < len(order))})
    by_size = np.full((len(sizes), len(folds)), np.nan)
    for row, size in zip(by_size, sizes, strict=True):
        # Most folds keep the same members, whose lines are then read once.
        by_members = defaultdict(list)
        for fold, own in zip(np.unique(folds).tolist(), orders, strict=True):
            by_members[tuple(sorted(own[:size]))].append(fold)
        for members, wanted in by_members.items():
            np.copyto(row, held_out(scored.of_members(members), wanted), where=np.isin(folds, wanted))
    # Every number is judged on the same lines.
    means = by_size[:, ~np.isnan(by_size).any(axis=0)].mean(axis=1)
    return MemberChoice(order, keep, selector, dict(zip(sizes, means.tolist(), strict=True)))


def _greedy_order(scored: ScoredPool, used: np.ndarray) -> list[str]:
    """Each next member adds most to a selector of middling skill: one halfway between chance and an oracle.

    That asks for members that are good, and good on different lines. A real selector's score is too noisy.
    """
    members = member_order(scored.pool.lines)
    best, usual = _members_scores(scored, members, used)
    order: list[int] = []
    oracle = np.full((len(best), 1), -np.inf)
    while len(order) < len(members):
        chance = (usual[order].sum() + usual) / (len(order) + 1)
        # Alone, a member is used as it is.
        values = chance + np.maximum(oracle, best).mean(axis=0) if order else chance
        values[order] = -np.inf
        order.append(int(values.argmax()))
        oracle = np.maximum(oracle, best[:, order[-1:]])
    return [members[number] for number in order]


def _members_scores(
    scored: ScoredPool, members: Sequence[str], used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's best score on each rated line, [lines, members], and its first outputs' mean score."""
    numbers = {name: number for number, name in enumerate(members)}
    best, first = [], []
    for line, scores, is_used in zip(scored.pool.lines, scored.scores, used, strict=True):
        if is_used and not np.isnan(scores).all():
            # A member that is silent or unrated here does no better than the worst.
            own_best, own_first = np.full((2, len(members)), np.nanmin(scores))
            for candidate, score in zip(line, scores.tolist(), strict=True):
                if candidate.member in numbers and not np.isnan(score):
                    number = numbers[candidate.member]
                    own_best[number] = max(own_best[number], score)
                    own_first[number] = own_first[number] if candidate.rank else score
            best.append(own_best)
            first.append(own_first)
    if not best:
        raise UsageError(
            f"{spelled('keep')} needs labelled lines in every part of the files; label more, or leave it out"
        )
    return np.array(best), np.mean(first, axis=0)
