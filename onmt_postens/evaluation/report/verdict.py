"""The report's opening: whether the ensemble beats the best member, how surely, and what to try if not."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from onmt_postens.files.tables import Table
from onmt_postens.metrics.rouge import METRICS, TITLES
from onmt_postens.metrics.translation import TRANSLATION_METRICS
from onmt_postens.selection.learned.selector import LEARNED
from onmt_postens.selection.methods import METHODS

Record = Mapping[str, Any]

_OTHER_METRICS = dict(zip(METRICS[1:], TITLES[1:], strict=True)) | dict(TRANSLATION_METRICS)


def verdict(
    table: Table, method: str, member_count: int, best: Record | None, changes: Sequence[Record]
) -> dict[str, Any]:
    """`best` and `changes` are `Analysis.against_best` and `.without`. The members lead the table's rows."""
    ours = next(row for row in table.rows if row["kind"] == "method" and row["name"] == method)
    if best is None:
        sentence = (
            f"The ensemble ({method}) scores {ours['rouge1']:.2f} ROUGE-1 "
            f"(95% interval {ours['rouge1_low']:.2f} to {ours['rouge1_high']:.2f}), "
            "but no named member answers every line, so there is no best member to compare it with."
        )
        advice = ['Give a file for each member, or a "member" name to each candidate, on every line.']
        return {"outcome": "unknown", "sentence": sentence, "remarks": [], "advice": advice}
    members = table.rows[:member_count]
    outcome, rival = _outcome(best), members[best["member"]]
    return {
        "outcome": outcome,
        "sentence": _sentence(outcome, ours, rival, best, member_count),
        "remarks": _remarks(ours, members),
        "advice": [] if outcome == "win" else _advice(outcome, table, ours, rival, member_count, changes),
    }


def _outcome(best: Record) -> str:
    if best["same_output"]:
        return "same"
    # On a handful of lines the bootstrap is too sure of itself, so the t-test must agree.
    if best["gain_low"] > 0 and best["p"] < 0.05:
        return "win"
    return "loss" if best["gain_high"] < 0 and best["p"] > 0.95 else "unclear"


def _sentence(outcome: str, ours: Record, rival: Record, best: Record, member_count: int) -> str:
    subject = f"The ensemble ({ours['name']})"
    member = f"the {'only' if member_count == 1 else 'best'} member ({rival['name']})"
    if outcome == "same":
        return f"{subject} gives the same output as {member} on every line, so it gains nothing."
    gain = best["gain"]
    scores = f"{ours['rouge1']:.2f} against {rival['rouge1']:.2f}"
    size = f"{abs(gain):.2f}" if abs(gain) >= 0.005 else "less than 0.01"
    if outcome != "unclear":
        verb = "beats" if outcome == "win" else "loses to"
        return f"{subject} {verb} {member} by {size} ROUGE-1, {scores}, which is significant{_test(best)}."
    if abs(gain) < 1e-9:
        return f"{subject} ties with {member} at {ours['rouge1']:.2f} ROUGE-1{_test(best)}."
    return (
        f"{subject} does not differ significantly from {member}: it is {size} ROUGE-1 "
        f"{'ahead' if gain > 0 else 'behind'}, {scores}, which may be chance{_test(best)}."
    )


def _test(best: Record) -> str:
    """Nothing where there is nothing to test: one line, or no line whose score differs."""
    if math.isnan(best["p"]):
        return ""
    p = min(best["p"], 1 - best["p"])
    bounds = f"{best['gain_low']:+.2f} to {best['gain_high']:+.2f}"
    return (
        f" (95% interval of the difference {bounds}; one-tailed p {'< 0.001' if p < 0.001 else f'= {p:.3f}'})"
    )


def _remarks(ours: Record, members: Sequence[Record]) -> list[str]:
    gaps = [
        f"{title} {ours[key] - max(member[key] for member in members):+.2f}"
        for key, title in _OTHER_METRICS.items()
        if key in ours
    ]
    remarks = [f"Against the best member by each other metric, untested: {', '.join(gaps)}."]
    if len(members) > 1:
        remarks.append("The best member is chosen on these same lines, which flatters it a little.")
    if "weights" in ours["name"].split("+"):
        remarks.append("If the weights were fitted on these lines, that flatters the ensemble.")
    if LEARNED in ours["name"].split("+"):
        remarks.append("If the selector was learned on these lines, that flatters the ensemble.")
        remarks.append("This page goes by ROUGE-1. If the selector aims at something else, judge it by that.")
    return remarks


def _advice(
    outcome: str, table: Table, ours: Record, rival: Record, member_count: int, changes: Sequence[Record]
) -> list[str]:
    method, *additions = ours["name"].split("+")
    untried = set(METHODS[method].options) - set(additions)
    advice = []
    if member_count < (2 if method == LEARNED else 3):
        advice.append("Add members: selection needs three or more.")
    if method != LEARNED and member_count > 1:
        advice.append(
            "Learn what to prefer: run “onmt_postens learn” on other lines than these, "
            "and pass the file that it writes to --selector."
        )
    if harmful := [each for each in changes if each["low"] > 0 and member_count > 3]:
        worst = max(harmful, key=lambda each: each["mean"])
        advice.append(f"Leave out {worst['name']}: without it, ROUGE-1 rises by {worst['mean']:.2f} here.")
    leader = max((row for row in table.rows if row["kind"] == "method"), key=lambda row: row["rouge1"])
    if leader["rouge1"] > max(ours["rouge1"], rival["rouge1"]):
        advice.append(f"Try {leader['name']}, which scores {leader['rouge1']:.2f} here.")
    if "fuse" in untried and member_count >= 3:
        advice.append("Try --fuse, which joins pieces of the members' outputs.")
    if outcome == "unclear":
        advice.append("Compare on more lines, which can settle a smaller difference.")
    return [*advice, f"Until an ensemble wins, {rival['name']} alone is the simpler choice."]
