"""The cores and the memory that this process may use."""

import math
import os
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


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
