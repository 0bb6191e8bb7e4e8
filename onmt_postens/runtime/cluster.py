"""Joins a running Ray cluster, and says how much of it a job may take. It needs the `ray` extra."""

import logging
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from onmt_postens.errors import InputError

#: How often one piece of work is tried again after its node is lost.
RETRIES = 3


@dataclass(frozen=True)
class Share:
    """How many workers run at once, and what each holds."""

    count: int
    #: As torch spells it there: Ray shows a worker only its own GPU.
    device: str
    #: In Ray's spelling.
    resources: dict[str, Any]


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Never starts a cluster. A connection that the caller has already is used and left open."""
    _require_listener(address)
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs an extra: pip install 'onmt_postens[ray]'") from None
    if ray.is_initialized():
        yield
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"--ray {address}: cannot join the cluster: {reason}") from error
    try:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own there
        yield
    finally:
        ray.shutdown()


def plan_share(asked: int | None, devices: Sequence[str], tasks: int, memory: int) -> Share:
    """By default one worker a GPU, or one a core while memory lasts. `memory` is a worker's, in bytes."""
    import ray

    if tuple(devices) not in (("cpu",), ("cuda:0",)):
        raise InputError("with --ray the cluster hands out the GPUs: give --devices cuda, and --workers N.")
    kind = "CPU" if devices[0] == "cpu" else "GPU"
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get(kind)]
    resources = {"num_cpus": 1, "num_gpus": int(kind == "GPU")}
    room = sum(int(min(node[kind], node.get("memory", 0) // memory)) for node in nodes)
    if room:
        resources["memory"] = memory
    count = asked or room or len(nodes)
    if not count:
        raise InputError(f"--ray: the cluster has no {kind}. If it grows on demand, give --workers N.")
    return Share(min(count, tasks), devices[0], resources)


def cause(error: Exception) -> str:
    """Ray's messages run to a page, and end with the cause."""
    return str(error).strip().rpartition("\n")[2].strip()[:300]


def _require_listener(address: str) -> None:
    """Ray itself would keep trying a wrong address for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        place = parts.hostname, parts.port
    except ValueError:
        place = None, None
    if not all(place) or parts.netloc != address:
        raise InputError(f"--ray: expected the head node's HOST:PORT, or auto; found {address!r}.")
    try:
        socket.create_connection(place, timeout=10).close()
    except OSError as error:
        raise InputError(
            f"--ray {address}: {error.strerror or error}. Start the cluster with `ray start --head`."
        ) from error
