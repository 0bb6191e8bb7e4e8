"""The one Ray adapter: workers on a running cluster. It needs the `ray` extra.

Each worker holds one actor, which keeps its member loaded from task to task. When a node is lost the worker
asks for a new actor. If the cluster is full, Ray starts that one when another worker is done.
"""

import functools
import hashlib
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from onmt_postens.decoder.member import Progress
from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.runtime.tasks import Task, WorkerState
from onmt_postens.runtime.workers import LogEntry, forward_log, log_forwarded

#: How often a task is tried again after its node is lost.
RETRIES = 3
_PATIENCE_SECONDS = 120

log = logging.getLogger(__name__)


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
            signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own there.
        yield
    finally:
        ray.shutdown()


def ray_workers(asked: int | None, devices: Sequence[str], tasks: int, memory: int) -> list["RayWorker"]:
    """By default one a GPU, or one a core while memory lasts. `memory` is a worker's, in bytes."""
    import ray

    if tuple(devices) not in (("cpu",), ("cuda:0",)):
        raise InputError("with --ray the cluster hands out the GPUs: give --devices cuda, and --workers N.")
    kind = "CPU" if devices[0] == "cpu" else "GPU"
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get(kind)]
    resources = {"num_cpus": 1, "num_gpus": 1 if kind == "GPU" else 0}
    room = sum(int(min(node[kind], node.get("memory", 0) // memory)) for node in nodes)
    if room:
        resources["memory"] = memory
    count = asked or room or len(nodes)
    if not count:
        raise InputError(f"--ray: the cluster has no {kind}. If it grows on demand, give --workers N.")
    return [RayWorker(devices[0], resources) for _ in range(min(count, tasks))]


class RayWorker:
    def __init__(self, device: str, resources: dict[str, int]) -> None:
        """`device` is as torch spells it there: Ray shows an actor only its own GPU."""
        self.device = device
        self._resources = resources
        self._actor: Any = None
        self._lock = threading.Lock()
        self.closed = False

    def run(self, task: Task, progress: Progress) -> Any:
        result, lines_done, records = self._run_until_answered(task.with_absolute_paths())
        for record in records:
            log_forwarded(record)
        if isinstance(result, PostEnsembleError):
            raise result
        progress(lines_done)
        return result

    def close(self) -> None:
        self.closed = True
        self._release()

    def _run_until_answered(self, task: Task) -> Any:
        from ray import exceptions

        lost = (
            exceptions.RayActorError,
            exceptions.ActorUnschedulableError,
            exceptions.ObjectLostError,
            exceptions.OutOfMemoryError,
        )
        losses = 0
        while True:
            try:
                return self._result(self._ready_actor().run.remote(task, task.paths()))
            except lost as error:
                self._release()
                losses += 1
                if losses > RETRIES or self.closed:
                    raise MemberError(
                        f"{task.subject} failed: it lost {losses} Ray workers ({_cause(error)})"
                    ) from error
                log.warning("a Ray worker was lost; %s will resume on another.", task.subject)
            except exceptions.RayError as error:
                raise MemberError(f"{task.subject} failed on the cluster: {_cause(error)}") from error

    def _ready_actor(self) -> Any:
        import ray

        with self._lock:
            if self.closed:
                raise MemberError("the worker is closed")
            if self._actor is not None:
                return self._actor
            remote = ray.remote(_Actor).options(**self._resources)
            actor = self._actor = remote.remote(self.device, os.getcwd())
        if self._result(actor.release.remote(), starting=True) != release_digest():
            self._release()
            raise InputError("--ray: a node has another release of onmt_postens; install the same on all.")
        return actor

    def _result(self, reference: Any, starting: bool = False) -> Any:
        import ray

        started = time.monotonic()
        while not ray.wait([reference], timeout=0.2)[0]:
            if self.closed:
                raise MemberError("the worker is closed")
            if starting and time.monotonic() - started > _PATIENCE_SECONDS:
                starting = False
                log.warning(
                    "a worker is waiting for room on the Ray cluster; `ray status` shows what is free."
                )
        return ray.get(reference)

    def _release(self) -> None:
        import ray

        with self._lock:
            actor, self._actor = self._actor, None
            if actor is not None:
                ray.kill(actor)


class _Actor:
    def __init__(self, device: str, working_folder: str) -> None:
        with suppress(OSError):  # A config, or a member's options, may hold relative paths.
            os.chdir(working_folder)
        self._state = WorkerState(device)
        self._records: list[LogEntry] = []
        forward_log(self._records.append)

    def release(self) -> str:
        return release_digest()

    def run(self, task: Task, paths: Sequence[str]) -> tuple[Any, int, list[LogEntry]]:
        """The result or the error, the lines done, and what was logged meanwhile."""
        self._records.clear()
        done: list[int] = []
        try:
            if absent := [path for path in paths if not os.path.exists(path)]:
                raise InputError(
                    f"{task.subject}: the node {socket.gethostname()} has no {absent[0]}; "
                    "with --ray it must have the same path on every node."
                )
            result = task.run(self._state, done.append)
        except PostEnsembleError as error:
            result = error
        return result, sum(done), self._records


@functools.cache
def release_digest() -> str:
    """Of this installation's code, since two commits may have one version number."""
    content = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        content.update(path.read_text(encoding="utf-8").encode())
    return content.hexdigest()


def _cause(error: Exception) -> str:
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
