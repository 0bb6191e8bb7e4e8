"""What `learn` found: as figures for the selector's file, and as a table for the user."""

from typing import Any

from onmt_postens.candidates import SCORE_FIELDS
from onmt_postens.errors import first_few, line_count
from onmt_postens.evaluation.labels import Labels
from onmt_postens.evaluation.learning import Learning
from onmt_postens.evaluation.member_choice import members_notes
from onmt_postens.files.tables import Column, Table
from onmt_postens.selection.learned.evidence import Needs
from onmt_postens.selection.learned.families import BEST_MEMBER
from onmt_postens.selection.learned.rivals import fit_best_member
from onmt_postens.spelling import by_front, spelled


def learning_report(learning: Learning, labels: Labels) -> dict[str, Any]:
    """Scores are in the labels' own units, and a gain above 0 is always for the better."""
    choice, examples, members = learning.choice, learning.examples, learning.selector.setting.members
    gain = choice.expected_gain
    kept_members = {"members": learning.members.report(labels.sign)} if learning.members else {}
    return kept_members | {
        "labels": labels.title,
        "signature": labels.signature,
        "lines": sum(len(each.numbers) for each in examples),
        "documents": len({document for each in examples for document in each.documents.tolist()}),
        "best_member": members[fit_best_member(examples, len(members)).best],
        "kept": choice.family,
        "expected_gain": gain.mean,
        "interval": [gain.low, gain.high],
        "held_out": [
            {"model": name, "score": labels.sign * trial.score + 0.0, "gain": trial.gain.mean}
            | {"interval": [trial.gain.low, trial.gain.high], "follows_labels": trial.follows_labels}
            for name, trial in choice.trials.items()
        ],
        "line_digests": learning.line_digests,
    }


def learning_table(learning: Learning, report: dict[str, Any]) -> Table:
    style = _number_style([bound for row in report["held_out"] for bound in row["interval"]])

    def span(low: float, high: float) -> str:
        return f"{low:+{style}} to {high:+{style}}"

    rows = [
        {
            "model": row["model"],
            "score": row["score"],
            "gain": None if row["model"] == BEST_MEMBER else row["gain"],
            "interval": "" if row["model"] == BEST_MEMBER else span(*row["interval"]),
            "remark": _remark(row, report["kept"]),
        }
        for row in report["held_out"]
    ]
    best = f"the best member ({report['best_member']})"
    if report["kept"] == BEST_MEMBER:
        verdict = [f"Nothing clearly beats {best}, so the selector chooses that member."]
    else:
        verdict = [
            f"Kept the simplest model that is not clearly beaten: {report['kept']}.",
            f"Expected gain on new lines over {best}: {report['expected_gain']:+{style}} "
            f"(95% interval {span(*report['interval'])}).",
        ]
        if report["interval"][0] <= 0:
            verdict.append("That gain may be chance; more lines would settle it.")
    by_document = f", by {report['documents']:,} documents" if report["documents"] < report["lines"] else ""
    notes = [
        f"Scores are {report['labels']}, cross-validated on {report['lines']:,} lines{by_document}.",
        *verdict,
        *_usage(learning),
        *filter(None, [report["signature"]]),
        *members_notes(report),
    ]
    columns = [
        Column("model", "Model"),
        Column("score", "Held out", style),
        Column("gain", "Gain", f"+{style}"),
        Column("interval", "95% interval"),
        Column("remark", "Remark"),
    ]
    return Table(columns, rows, notes)


def _remark(row: dict[str, Any], kept: str) -> str:
    if row["model"] == kept:
        return "kept"
    return "" if row["follows_labels"] or row["model"] == BEST_MEMBER else "no clear link with the labels"


def _number_style(bounds: list[float]) -> str:
    """Given scores may be on any scale."""
    largest = max(map(abs, bounds))
    return ".2f" if largest >= 0.5 or not largest else ".3f" if largest >= 0.05 else ".4g"


def _usage(learning: Learning) -> list[str]:
    setting, weights = learning.selector.setting, learning.selector.model.weights()
    notes = []
    if needed := _flags(setting.needs):
        notes.append(f"To select with it, also give {', '.join(needed)}.")
    if setting.options.for_answers():
        order = sorted(zip(setting.members, weights, strict=True), key=lambda each: -each[1])
        weighed = first_few([f"{name} {weight:.2f}" for name, weight in order if weight], 20)
        notes.append(f"Weights, in the order in which {spelled('stop_at_lead')} asks: {weighed}.")
    examples = learning.examples
    best = fit_best_member(examples, len(setting.members)).best
    if silent := sum(sum(each.seen.lines.sums(each.seen.owners == best) == 0) for each in examples):
        notes.append(
            f"{setting.members[best]} has no {'answer' if setting.options.for_answers() else 'text'} on "
            f"{line_count(silent)}. Its row counts the next best member's there, so keep the others too."
        )
    if unrated := sum(sum(each.seen.lines.sums(~each.rated) > 0) for each in examples):
        notes.append(f"On {line_count(unrated)}, the figures are for choosing among the rated outputs only.")
    unused = [name for name, weight in zip(setting.members, weights, strict=True) if not weight]
    if unused and learning.choice.family != BEST_MEMBER:
        notes.append(f"Members to drop: {first_few(unused, 20)}.")
    return notes


def _flags(needs: Needs) -> list[str]:
    bare = by_front("text files", python="strings")
    return [
        *([spelled("src")] if needs.source else []),
        *(f"each candidate's {name} (for {bare}, {spelled(SCORE_FIELDS[name])})" for name in needs.fields),
        *(f"the outside score {name}" for name in needs.outside_scores),
        *(spelled("utility", label) for label in needs.utilities),
        *([spelled("sentence_model", needs.sentence_model)] if needs.sentence_model else []),
    ]
