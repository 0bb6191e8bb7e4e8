"""Run jobs that need the host side by side, each in a process of its own on one device."""

import logging
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.runtime.resources import WorkerPlan, plan_workers

#: Half of what training the paper's model takes on a CPU, which is how `plan_workers` counts.
_MEMBER_BYTES = 1 << 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """`work(device)` runs in the new process, where the device is "cpu" or "cuda:0"."""

    name: str
    work: Callable[[str], Any]
    #: Takes the process's output.
    log_file: Path | None = None
    #: What to say when it starts.
    activity: str = ""


@dataclass(frozen=True)
class Machine:
    """Where jobs run: "cpu" or "cuda:N", and how many at once."""

    devices: tuple[str, ...] = ("cpu",)
    #: By default one a GPU, or as many as the cores and the memory allow.
    workers: int | None = None
    #: The address of a Ray cluster, whose nodes then run the jobs.
    ray: str | None = None

    def plan(self, jobs: int) -> WorkerPlan:
        return plan_workers(self.workers, self.devices, jobs, _MEMBER_BYTES)

    def at_once(self, jobs: int) -> int:
        """How many of so many jobs run side by side; on a cluster, the most that may."""
        return min(jobs, (self.workers or jobs) if self.ray else len(self.plan(jobs).devices))


def run_jobs(jobs: Sequence[Job], machine: Machine) -> Iterator[tuple[Job, Any]]:
    """Yield each job with its result, as they finish.

    After a failure no job starts, but those under way, which may be days old, finish before it is raised.
    No process outlives this one, even if it is killed.
    """
    if machine.ray:
        from onmt_postens.runtime.ray_jobs import run_on_ray  # It builds on this module.

        yield from run_on_ray(jobs, machine)
        return
    plan = machine.plan(len(jobs))
    idle, waiting = list(plan.devices), list(jobs)
    running: dict[Any, tuple[Job, BaseProcess, str]] = {}
    failure: PostEnsembleError | None = None
    try:
        while running or (waiting and not failure):
            while idle and waiting and not failure:
                job, device = waiting.pop(0), idle.pop(0)
                if job.activity:
                    place = f" (log: {job.log_file})" if job.log_file else ""
                    log.info("%s: %s on %s%s", job.name, job.activity, device, place)
                pipe, process = _start(job, device, plan.threads)
                running[pipe] = job, process, device
            for finished in wait(list(running)):
                job, process, device = running[finished]
                result = _collect(job, process, finished)
                del running[finished]
                idle.append(device)
                if not isinstance(result, PostEnsembleError):
                    yield job, result
                elif failure is None:
                    failure = result
                    if running:
                        log.warning("%s failed; waiting for the jobs under way: %s", job.name, result)
    finally:
        for _, process, _ in running.values():
            process.kill()
            process.join()
    if failure:
        raise failure


def run_job(job: Job, machine: Machine) -> Any:
    ((_, result),) = run_jobs([job], machine)
    return result


def _start(job: Job, device: str, threads: int) -> tuple[Connection, BaseProcess]:
    # A fork server imports the host once for all jobs. CUDA does not survive a fork: GPU jobs start afresh.
    context: Any = multiprocessing.get_context("forkserver" if device == "cpu" else "spawn")
    if device == "cpu":
        context.set_forkserver_preload(["onmt_postens.host.training"])
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(job, device, threads, theirs))
    process.start()
    theirs.close()
    return ours, process


def _collect(job: Job, process: BaseProcess, pipe: Any) -> Any:
    with pipe:
        try:
            result = pipe.recv()
        except EOFError:
            process.join()
            cause = ", perhaps for lack of memory: try fewer --workers" if process.exitcode == -9 else ""
            return MemberError(f"{job.name}: its process ended with status {process.exitcode}{cause}")
    process.join()
    return result


def _work(job: Job, device: str, threads: int, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        if job.log_file:
            with job.log_file.open("a") as stream:
                os.dup2(stream.fileno(), 1)
                os.dup2(stream.fileno(), 2)
        result = job.work(_claim(device, threads))
    except PostEnsembleError as error:
        result = error
    except Exception as error:
        place = ""
        if job.log_file:
            traceback.print_exc()
            place = f"; see {job.log_file}"
        first_line = str(error).partition("\n")[0]
        result = MemberError(f"{job.name} failed with {type(error).__name__}: {first_line}{place}")
    pipe.send(result)


def _claim(device: str, threads: int) -> str:
    """Make the job's GPU the only one in sight, because the host's trainer always takes the first."""
    if device != "cpu":
        index, visible = int(device.partition(":")[2] or 0), os.environ.get("CUDA_VISIBLE_DEVICES")
        chosen = [str(index)] if visible is None else visible.split(",")[index : index + 1]
        os.environ["CUDA_VISIBLE_DEVICES"] = "".join(chosen)
    import torch

    torch.set_num_threads(threads)
    if device != "cpu" and not torch.cuda.is_available():
        raise InputError(
            f"torch finds no GPU {device} on this machine; choose others, or cpu, with --devices"
        )
    return "cpu" if device == "cpu" else "cuda:0"


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
