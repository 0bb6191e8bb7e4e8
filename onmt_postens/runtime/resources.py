"""How many workers this machine can run, and on which devices."""

from collections.abc import Sequence
from dataclasses import dataclass

from onmt_postens.decoder.capacity import usable_cores, usable_memory
from onmt_postens.errors import InputError

#: torch and the host once imported, and the search's tensors at the default batch size.
_WORKER_OVERHEAD_BYTES = 1 << 30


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
