"""Decodes the validation lines with trained models, and scores them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.ensemble import Answer, Ensemble
from onmt_postens.evaluation.comparison import reference_metrics
from onmt_postens.evaluation.references import LabelledPool, MetricSettings
from onmt_postens.evaluation.scoreboard import Scoreboard
from onmt_postens.evaluation.side_by_side import side_by_side
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.files.atomic import atomic_text
from onmt_postens.files.details import details_line
from onmt_postens.files.tables import Table
from onmt_postens.members.lineup import separate_members
from onmt_postens.runtime.call import RunSettings
from onmt_postens.runtime.plan import Plan
from onmt_postens.scorers.registry import switches
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.selection.methods import DEFAULT_METHOD
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.training.pairs import Pair


def held_out_answers(models: Sequence[Path], pairs: Sequence[Pair], run: RunSettings) -> list[Answer]:
    """What `onmt_translate` would write with no flag but `--post_ensemble`; or one model, with none."""
    selection = SelectionSettings(DEFAULT_METHOD) if len(models) > 1 else None
    with Ensemble.from_plan(Plan(separate_members(models, DecodeSettings()), selection, run)) as ensemble:
        return list(ensemble.answers((source,) for source, _ in pairs))


def write_details(path: Path, answers: Sequence[Answer]) -> None:
    with atomic_text(path) as file:
        for number, answer in enumerate(answers, 1):
            file.write(details_line(number, DEFAULT_METHOD, answer.candidates, answer.selection) + "\n")


def held_out_table(
    answers: Sequence[Answer],
    others: Mapping[str, Sequence[Answer]],
    pairs: Sequence[Pair],
    metric: str,
    *,
    every_member: bool,
) -> Table:
    """The members that wrote `answers`, or only the best; and `others`, each tested against the best."""
    pool = [answer.candidates for answer in answers]
    labelled = LabelledPool(pool, [("the validation targets", [target for _, target in pairs])], None, [])
    metrics = MetricSettings(RougeSettings(), (metric,), tuple(switches()), tokens_given=False)
    board, *beside = map(Scoreboard, reference_metrics(labelled.judge(metrics), metrics))
    members = board.member_rows(pool)
    rows = [board.row(name, [answer.selection.text for answer in own]) for name, own in others.items()]
    best = max(members or rows, key=board.merit)
    shown = members if every_member else [row for row in members if row is best]
    return side_by_side(board, beside, [*shown, *rows], best, Resampling())
