"""Run training jobs on a Ray cluster, each on one core or one GPU of some node."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.runtime.cluster import RETRIES, cause, connected, plan_share
from onmt_postens.runtime.jobs import Job, Machine, run_job

#: What training the paper's model takes on a CPU.
_JOB_BYTES = 3 << 30

log = logging.getLogger(__name__)


def run_on_ray(jobs: Sequence[Job], machine: Machine) -> Iterator[tuple[Job, Any]]:
    """As `run_jobs`. A job whose node is lost starts again elsewhere, and so resumes from its last epoch."""
    if not jobs:
        return
    assert machine.ray
    with connected(machine.ray):
        import ray

        share = plan_share(machine.workers, machine.devices, len(jobs), _JOB_BYTES)
        remote = ray.remote(max_calls=1, max_retries=0, **share.resources)(_on_node)
        waiting = [(job, RETRIES) for job in jobs]
        running: dict[Any, tuple[Job, int]] = {}
        failure: PostEnsembleError | None = None
        try:
            while running or (waiting and not failure):
                while waiting and len(running) < share.count and not failure:
                    job, retries = waiting.pop(0)
                    if job.activity:
                        log.info("%s: %s on the cluster (log: %s)", job.name, job.activity, job.log_file)
                    running[remote.remote(_portable(job), share.device, os.getcwd())] = job, retries
                (finished,), _ = ray.wait(list(running))
                job, retries = running.pop(finished)
                try:
                    result = ray.get(finished)
                except ray.exceptions.RayError as error:
                    if retries and not isinstance(error, ray.exceptions.RayTaskError):
                        log.warning("%s: its node was lost; it will resume on another.", job.name)
                        waiting.insert(0, (job, retries - 1))
                        continue
                    result = MemberError(f"{job.name} failed on the cluster: {cause(error)}")
                if not isinstance(result, PostEnsembleError):
                    yield job, result
                elif failure is None:
                    failure = result
                    if running:
                        log.warning("%s failed; waiting for the jobs under way: %s", job.name, result)
        finally:
            for reference in running:
                ray.cancel(reference, force=True)
    if failure:
        raise failure


def _portable(job: Job) -> Job:
    return dataclasses.replace(job, log_file=job.log_file and job.log_file.absolute(), activity="")


def _on_node(job: Job, device: str, working_folder: str) -> Any:
    """The job's result or its error. It runs just as it would here, in a process that ends with this one."""
    with suppress(OSError):  # a config may hold relative paths
        os.chdir(working_folder)
    if job.log_file and not job.log_file.parent.is_dir():
        return InputError(
            f"{job.name}: its node has no {job.log_file.parent}; with --ray, --out must be on shared storage"
        )
    try:
        return run_job(job, Machine((device,), 1))
    except PostEnsembleError as error:
        return error
