"""Jobs that need the host, such as training, side by side in the pool's worker processes."""

import dataclasses
import logging
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_postens.decoder.member import Progress
from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.files.redirect import redirected
from onmt_postens.runtime.pool import Machine, TaskQueue, run_tasks, started_workers
from onmt_postens.runtime.resources import plan_workers
from onmt_postens.runtime.tasks import WorkerState
from onmt_postens.runtime.workers import Worker

#: Training the paper's model on a CPU takes what decoding would with weights of this size.
_WEIGHT_BYTES = 1 << 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """`work(device)` runs in a worker's process, where the device is "cpu" or "cuda:0"."""

    subject: str
    work: Callable[[str], Any]
    #: Takes the process's output meanwhile.
    log_file: Path | None = None
    #: What to say when it starts.
    activity: str = ""

    def run(self, state: WorkerState, progress: Progress) -> Any:
        with _output_to(self.log_file):
            try:
                return self.work(_claim_device(state))
            except PostEnsembleError:
                raise
            except Exception as error:
                first_line = str(error).partition("\n")[0]
                message = f"{self.subject} failed with {type(error).__name__}: {first_line}"
                if isinstance(error, OSError) and error.filename:
                    message = f"{self.subject}: {error.filename}: {error.strerror}"
                elif self.log_file:
                    message += f"; see {self.log_file}"
                    with suppress(OSError):  # The disk is full.
                        traceback.print_exc()
                raise MemberError(message) from error

    def with_absolute_paths(self) -> "Job":
        return dataclasses.replace(self, log_file=self.log_file and self.log_file.absolute())

    def paths(self) -> list[str]:
        return [str(self.log_file.parent)] if self.log_file else []


def jobs_at_once(machine: Machine, jobs: int) -> int:
    """How many of so many jobs run side by side; on a cluster, the most that may."""
    if machine.ray:
        return min(jobs, machine.workers or jobs)
    return min(jobs, len(plan_workers(machine.workers, machine.devices, jobs, _WEIGHT_BYTES).devices))


def run_jobs(jobs: Sequence[Job], machine: Machine, on_result: Callable[[Job, Any], object]) -> None:
    """Calls `on_result` as each job finishes, one call at a time.

    After a failure no job starts, but those under way, which may be days old, finish before it is raised.
    """
    if not jobs:
        return
    tasks = TaskQueue({number: [0] for number in range(len(jobs))})
    running: set[int] = set()
    failures: list[PostEnsembleError] = []
    lock = threading.Lock()

    def run(worker: Worker, number: int, _: int) -> None:
        job = jobs[number]
        if job.activity:
            log.info("%s: %s%s", job.subject, job.activity, f" (log: {job.log_file})" if job.log_file else "")
        running.add(number)
        try:
            result = worker.run(job, lambda lines: None)
        except PostEnsembleError as error:
            if worker.closed:
                raise
            tasks.cancel()
            failures.append(error)
            if running - {number}:
                log.warning("%s failed; waiting for the jobs under way: %s", job.subject, error)
        else:
            with lock:
                on_result(job, result)
        finally:
            running.discard(number)

    with started_workers(machine, len(jobs), _WEIGHT_BYTES, may_run_here=False) as workers:
        run_tasks(dict.fromkeys(workers, tasks), run)
    if failures:
        raise failures[0]


def run_job(job: Job, machine: Machine) -> Any:
    results = []
    run_jobs([job], machine, lambda _, result: results.append(result))
    return results[0]


@contextmanager
def _output_to(log_file: Path | None) -> Iterator[None]:
    if log_file is None:
        yield
        return
    with log_file.open("a") as stream, redirected(1, stream.fileno()), redirected(2, stream.fileno()):
        yield


def _claim_device(state: WorkerState) -> str:
    """Makes the worker's GPU the only one in sight, because the host's trainer always takes the first."""
    if state.device == "cpu":
        return "cpu"
    index = int(state.device.removeprefix("cuda:"))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen = [str(index)] if visible is None else visible.split(",")[index : index + 1]
    os.environ["CUDA_VISIBLE_DEVICES"] = "".join(chosen)
    import torch

    if not torch.cuda.is_available():
        raise InputError(
            f"torch finds no GPU {state.device} on this machine; choose others, or cpu, with --devices"
        )
    state.device = "cuda:0"
    return state.device
