"""How many workers this machine can run, and on which devices."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from onmt_postens.errors import InputError

#: torch and the host once imported, and the search's tensors at the default batch size.
_WORKER_OVERHEAD_BYTES = 1 << 30
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class WorkerPlan:
    #: One entry a worker.
    devices: tuple[str, ...]
    threads: int


def worker_bytes(weight_bytes: int) -> int:
    """Twice the weights, since the host builds a model before it fills it."""
    return _WORKER_OVERHEAD_BYTES + 2 * weight_bytes


def plan_workers(asked: int | None, devices: Sequence[str], tasks: int, weight_bytes: int) -> WorkerPlan:
    """By default one worker a GPU, or one a core while memory lasts; never more than there are tasks."""
    cores = usable_cores()
    if asked is None and tuple(devices) != ("cpu",):
        asked = len(devices)
    elif asked is None:
        asked = min(cores, int(0.8 * usable_memory()) // worker_bytes(weight_bytes))
    elif asked < len(devices):
        raise InputError(
            f"--workers {asked} cannot use {len(devices)} devices; give at least one worker each."
        )
    count = max(1, min(asked, tasks))
    return WorkerPlan(tuple(devices[index % len(devices)] for index in range(count)), max(1, cores // count))


def usable_cores() -> int:
    """The cores left by the affinity mask, a container's quota and OMP_NUM_THREADS."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    quota = _cgroup_numbers("cpu.max") or _cgroup_numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if len(quota) == 2:
        limits.append(math.ceil(quota[0] / quota[1]))
    if os.environ.get("OMP_NUM_THREADS", "").isdecimal():
        limits.append(int(os.environ["OMP_NUM_THREADS"]))
    return max(1, min(limits))


def usable_memory() -> int:
    """The bytes that are free, within a container's limit."""
    limit = _cgroup_numbers("memory.max") or _cgroup_numbers("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().available, *limit])


def _cgroup_numbers(*names: str) -> list[int]:
    """The numbers in these control-group files; none where they are absent or set no limit."""
    try:
        words = [word for name in names for word in (_CGROUP / name).read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []
