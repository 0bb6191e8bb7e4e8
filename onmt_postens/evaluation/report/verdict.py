"""The report's opening: whether the ensemble beats the best member, how surely, and what to try if not."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onmt_postens.evaluation.fitted import Fitted
from onmt_postens.evaluation.table_metrics.base import TableMetric
from onmt_postens.files.tables import Table
from onmt_postens.selection.learned.selector import LEARNED
from onmt_postens.selection.methods import METHODS

Record = Mapping[str, Any]

#: On fewer lines that differ, a bootstrap's interval is too sure of itself.
_FEWEST_LINES = 10
_RULE = (
    f"A difference is called significant when its 95% interval excludes 0, and {_FEWEST_LINES} lines or "
    "more differ. The table's p comes from another test, and may be under 0.05 while the interval holds 0."
)


class Verdict:
    """On the row `method`, by the metric that leads. The members are the table's first rows."""

    def __init__(
        self, table: Table, method: str, member_count: int, metric: TableMetric, fitted: Sequence[Fitted]
    ) -> None:
        methods = [row for row in table.rows if row["kind"] == "method"]
        self._ours = next(row for row in methods if row["name"] == method)
        self._members = table.rows[:member_count]
        self._metric = metric
        self._other_columns = [each for each in table.columns if each.sign and each.key != metric.key]
        self._fitted = [each for each in fitted if each.is_in(method)]
        fair = [row for row in methods if not any(each.seen and each.is_in(row["name"]) for each in fitted)]
        leader = max(fair, key=self._merit, default=self._ours)
        is_ahead = self._merit(leader) > self._merit(self._ours) + 1e-7 * 10.0**-metric.digits
        #: The best method that has not seen these lines, if it is better than ours.
        self._leader = leader if is_ahead else None

    def of(self, against_best: Callable[[str], Record | None], changes: Sequence[Record]) -> dict[str, Any]:
        """They are `Analysis.against_best` and the changes of `Analysis.without`."""
        best = against_best(self._ours["name"])
        caveats = [each.caveat() for each in self._fitted if each.seen]
        if best is None:
            score, low, high = (self._shown(self._ours, suffix) for suffix in ("", "_low", "_high"))
            sentence = (
                f"The ensemble ({self._ours['name']}) scores {score} {self._metric.unit} "
                f"(95% interval {low} to {high}), "
                "but no named member answers every line, so there is no best member to compare it with."
            )
            advice = ['Give a file for each member, or a "member" name to each candidate, on every line.']
            return {"outcome": "unknown", "sentences": [sentence, *caveats], "remarks": [], "advice": advice}
        outcome, rival = "flattered" if caveats else _outcome(best), self._members[best["member"]]
        sentences = [self._sentence("The ensemble", self._ours, outcome, best), *caveats]
        leader_wins = False
        if self._leader and (its := against_best(self._leader["name"])):
            leader_wins = _outcome(its) == "win"
            sentences.append(self._sentence("The best method here", self._leader, _outcome(its), its))
        advice = [] if outcome == "win" else self._advice(outcome, rival, changes)
        if outcome not in ("win", "flattered") and not leader_wins:
            advice.append(f"Until an ensemble wins, {rival['name']} alone is the simpler choice.")
        return {
            "outcome": outcome,
            "sentences": sentences,
            "remarks": self._remarks(),
            "advice": advice,
        }

    def _sentence(self, role: str, row: Record, outcome: str, best: Record) -> str:
        subject, rival = f"{role} ({row['name']})", self._members[best["member"]]
        member = f"the {'only' if len(self._members) == 1 else 'best'} member ({rival['name']})"
        if outcome == "same":
            return f"{subject} gives the same output as {member} on every line, so it gains nothing."
        metric, gain, test = self._metric, best["gain"], self._test(best)
        scores = f"{self._shown(row)} against {self._shown(rival)}"
        if outcome == "flattered":
            return f"{subject} scores {scores} {metric.unit} for {member}, but that is no fair test."
        least = 10.0**-metric.digits
        size = metric.shown(abs(gain)) if abs(gain) >= least / 2 else f"less than {metric.shown(least)}"
        if outcome != "unclear":
            verb = "beats" if outcome == "win" else "loses to"
            return f"{subject} {verb} {member} by {size} {metric.unit}, {scores}, which is significant{test}."
        if abs(gain) < 1e-7 * least:
            return f"{subject} ties with {member} at {self._shown(row)} {metric.unit}{test}."
        return (
            f"{subject} does not differ significantly from {member}: it is {size} {metric.unit} "
            f"{'ahead' if gain > 0 else 'behind'}, {scores}, which may be chance{test}."
        )

    def _test(self, best: Record) -> str:
        """Nothing where no line's score differs."""
        metric = self._metric
        if not best["differing"]:
            return ""
        if best["differing"] < _FEWEST_LINES:
            return f" (under {_FEWEST_LINES} lines differ, which is too few to test)"
        return (
            f" (95% interval of the {'difference' if metric.sign > 0 else 'gain'} "
            f"{metric.shown(best['gain_low'], '+')} to {metric.shown(best['gain_high'], '+')})"
        )

    def _remarks(self) -> list[str]:
        ours, gaps = self._ours, []
        for column in self._other_columns:
            best = (max if column.sign > 0 else min)(member[column.key] for member in self._members)
            direction = "" if column.sign > 0 else " (lower is better)"
            gaps.append(f"{column.title} {ours[column.key] - best:+.2f}{direction}")
        remarks = ["Lower is better.", _RULE] if self._metric.sign < 0 else [_RULE]
        if gaps:
            remarks.append(
                f"{ours['name']} against the best member by each other metric, untested: {', '.join(gaps)}."
            )
        if len(self._members) > 1:
            remarks.append("The best member is chosen on these same lines, which flatters it a little.")
        if self._leader:
            remarks.append("The best method is picked from several, which flatters it too.")
        remarks += [each.caveat() for each in self._fitted if each.seen is None]
        if LEARNED in ours["name"].split("+"):
            remarks.append(
                f"This page goes by {self._metric.name}. "
                "If the selector aims at something else, judge it by that."
            )
        return remarks

    def _advice(self, outcome: str, rival: Record, changes: Sequence[Record]) -> list[str]:
        if outcome == "flattered":
            return ["Compare on other lines."]
        metric, member_count = self._metric, len(self._members)
        method, *additions = self._ours["name"].split("+")
        untried = set(METHODS[method].options) - set(additions)
        advice = []
        if member_count < (2 if method == LEARNED else 3):
            advice.append("Add members: selection needs three or more.")
        if self._leader and self._merit(self._leader) > self._merit(rival):
            advice.append(f"Try {self._leader['name']}.")
        if method != LEARNED and member_count > 1:
            advice.append(
                f"Learn what to prefer: run “{metric.learning_command}” on other lines than these, "
                "and pass the file that it writes to --selector."
            )
        harmful = [each for each in changes if min(metric.sign * each["low"], metric.sign * each["high"]) > 0]
        if harmful and member_count > 3:
            worst = max(harmful, key=lambda each: metric.sign * each["mean"])
            advice.append(
                f"Leave out {worst['name']}: without it, {metric.name} "
                f"{'rises' if metric.sign > 0 else 'falls'} by {metric.shown(abs(worst['mean']))} here."
            )
        if "fuse" in untried and member_count >= 3 and metric.judges_new_text and "calls" not in self._ours:
            advice.append("Try --fuse, which joins pieces of the members' outputs.")
        if outcome == "unclear":
            advice.append("Compare on more lines, which can settle a smaller difference.")
        return advice

    def _merit(self, row: Record) -> float:
        return self._metric.sign * row[self._metric.key]

    def _shown(self, row: Record, suffix: str = "") -> str:
        return self._metric.shown(row[self._metric.key + suffix])


def _outcome(best: Record) -> str:
    if best["same_output"]:
        return "same"
    if best["differing"] < _FEWEST_LINES:
        return "unclear"
    return "win" if best["gain_low"] > 0 else "loss" if best["gain_high"] < 0 else "unclear"
