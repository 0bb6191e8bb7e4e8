"""Runs the check's trials in a worker's process, so that no failure of one keeps the next from running."""

import logging
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from onmt_postens.errors import PostEnsembleError
from onmt_postens.installation import has_host
from onmt_postens.runtime.jobs import Job
from onmt_postens.runtime.workers import Worker

OK, FAILED, SKIPPED = "ok", "FAILED", "skipped"
#: A trial's figures, by the keys of its table's columns.
Row = dict[str, Any]
NEEDS_HOST = {"OpenNMT-py": has_host}

log = logging.getLogger(__name__)


class Failure(Exception):
    """A trial ran, and what it found will not do."""


@dataclass(frozen=True)
class Trial:
    title: str
    #: Given the device, it gives the figures, or raises.
    work: Callable[[str], Row]
    #: What must be there for it to run: a name for the reader, and a test.
    needs: Mapping[str, Callable[[], object]] = field(default_factory=dict)


class Trials:
    """`log_file` takes what the trials print, and their tracebacks."""

    def __init__(self, new_worker: Callable[[], Worker], log_file: Path) -> None:
        self._new_worker, self._log_file = new_worker, log_file
        self._worker = new_worker()

    def describe_device(self) -> str:
        """Raises if the device cannot compute."""
        return self._worker.run(Job("trying the device", _described), lambda _: None)

    def run(self, trials: Iterable[Trial]) -> Iterator[Row]:
        """A row for each, with its "title", its "result" and, unless that is `OK`, the "reason"."""
        for trial in trials:
            if lacking := [name for name, is_there in trial.needs.items() if not is_there()]:
                row = {"result": SKIPPED, "reason": f"it needs {lacking[0]}"}
            else:
                row = self._outcome(trial)
            log.info("%s: %s", trial.title, ", ".join(row[key] for key in ("result", "reason") if key in row))
            yield row | {"title": trial.title}

    def close(self) -> None:
        self._worker.close()

    def _outcome(self, trial: Trial) -> Row:
        job = Job("it", partial(_attempt, trial.title, trial.work), self._log_file)
        try:
            row = self._worker.run(job, lambda _: None)
        except PostEnsembleError as error:  # Its process has died.
            row = {"result": FAILED, "reason": str(error)}
        if row["result"] == FAILED:
            try:
                self.describe_device()
            except PostEnsembleError:  # After a kernel's fault, CUDA refuses all else in that process.
                self._worker.close()
                self._worker = self._new_worker()
        return row


def _attempt(title: str, work: Callable[[str], Row], device: str) -> Row:
    print(f"=== {title}", flush=True)
    try:
        return work(device) | {"result": OK}
    except Exception as error:
        traceback.print_exc()
        kind = "" if isinstance(error, Failure | PostEnsembleError) else f"{type(error).__name__}: "
        return {"result": FAILED, "reason": kind + " ".join(str(error).split())[:300]}


def _described(device: str) -> str:
    import torch

    torch.ones(2, device=device).sum().item()
    name = "The CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    return f"{name}, with torch {torch.__version__}."
