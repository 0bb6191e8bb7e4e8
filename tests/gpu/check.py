"""All the trials in their order, and the tables of what they found."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from onmt_postens.decoder.capacity import usable_cores
from onmt_postens.files.tables import Column, Table
from onmt_postens.runtime.workers import ProcessWorker
from tests.gpu import cases, speed
from tests.gpu.agreement import CLOSE_SCORES, EXACT, ROUNDED
from tests.gpu.models import PresetModel, SmallModels
from tests.gpu.trials import FAILED, Row, Trials

_TRAINING = [
    Column("steps", "Steps", "d"),
    Column("seconds", "Seconds", ".0f"),
    Column("accuracy", "Accuracy %", ".1f"),
    Column("accuracy_on_cpu", "On the CPU", ".1f"),
]
_DECODING = [Column("same_text", "Same text %", ".0f"), Column("same_score", "Same score %", ".0f")]
_SPEED = [
    Column("milliseconds", "ms a line", ".2f"),
    Column("against_stock", "x stock", ".1f"),
    Column("against_one", "Cost over one", ".1f"),
]
#: More threads slow the small models down, and those are most of the CPU's work.
_MOST_THREADS = 4


@dataclass(frozen=True)
class Report:
    device: str
    tables: Sequence[Table]
    #: It is kept only if a trial failed.
    log_file: Path

    @property
    def failed(self) -> int:
        return sum(row["result"] == FAILED for table in self.tables for row in table.rows)


def check_device(device: str, preset: Path, steps: int, t5: Path) -> Report:
    """`steps` are those of the preset's training."""
    scale = speed.TINY if device == "cpu" else speed.FULL
    with tempfile.TemporaryDirectory(prefix="gpu_check-") as temporary:
        folder = Path(temporary)
        large, small = PresetModel(preset, steps, folder / "preset"), SmallModels(folder / "small")
        race = speed.Race(scale, folder / "speed")
        log_file = folder.with_suffix(".log")
        new_worker = partial(ProcessWorker, device, min(_MOST_THREADS, usable_cores()))
        with closing(Trials(new_worker, log_file)) as trials:
            description = trials.describe_device()
            trained = list(trials.run([*small.trials(), large.trial()]))
            searches = [
                *cases.small_trials(small, device),
                *cases.hugging_face_trials(t5, small),
                *cases.preset_trials(large, device),
            ]
            decoded = list(trials.run(searches))
            timed = speed.with_ratios(trials.run(race.trials()))
    tables = [
        _table(
            "Training",
            _TRAINING,
            trained,
            "Word accuracy on the validation set: the trainer's, and the CPU's from its checkpoint.",
        ),
        _table(
            "Decoding",
            _DECODING,
            decoded,
            "Against the CPU: the patched translator or generate where they can judge, else the same engine.",
            f"{CLOSE_SCORES}% of scores must be within {EXACT.nats}, or {ROUNDED.nats} in less precision.",
        ),
        _table(
            "Speed",
            _SPEED,
            timed,
            f"The median of {speed.ROUNDS} rounds of {scale.lines} lines at beam 5, without loading.",
            "x stock is over its better batch size, with one run of it for each member.",
        ),
    ]
    report = Report(description, tables, log_file)
    if not report.failed:
        log_file.unlink()
    return report


def _table(title: str, figures: Sequence[Column], rows: Sequence[Row], *notes: str) -> Table:
    reasons = [f"{row['title']}: {row['result']}, {row['reason']}" for row in rows if "reason" in row]
    return Table([Column("title", title), *figures, Column("result", "Result")], rows, [*notes, *reasons])
