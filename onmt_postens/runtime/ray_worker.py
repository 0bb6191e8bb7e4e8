"""A worker on a Ray cluster.

Each holds one actor, which keeps its member loaded from chunk to chunk. When a node is lost the worker asks
for a new actor. If the cluster is full, Ray starts that one when another worker is done and frees its place.
"""

import dataclasses
import logging
import os
import threading
import time
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, ObjectLostError, OutOfMemoryError, RayActorError, RayError

from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.runtime.cluster import RETRIES, Share, cause
from onmt_postens.runtime.identity import DECODER_REVISION
from onmt_postens.runtime.workers import Builder, LocalWorker, forward_log
from onmt_postens.search.member import Candidates, Chunk, MemberSpec, Progress
from onmt_postens.search.settings import names_a_file

_PATIENCE_SECONDS = 120

log = logging.getLogger(__name__)


class RayWorker:
    def __init__(self, build: Builder, share: Share) -> None:
        self._build, self._share = build, share
        self._actor: Any = None
        self._lock = threading.Lock()
        self.closed = False

    def translate(self, spec: MemberSpec, chunk: Chunk, progress: Progress) -> Candidates:
        for tries_left in range(RETRIES, -1, -1):
            try:
                result, records = self._result(self._ready_actor().translate.remote(_portable(spec), chunk))
                break
            except (RayActorError, ActorUnschedulableError, ObjectLostError, OutOfMemoryError) as error:
                self._release()
                if not tries_left or self.closed:
                    raise MemberError(
                        f"member {spec.name} failed: it lost {RETRIES + 1} Ray workers ({cause(error)})"
                    ) from error
                log.warning(
                    "a Ray worker was lost; %s will be decoded again from line %d.",
                    spec.name,
                    chunk.first_line,
                )
            except RayError as error:
                raise MemberError(f"member {spec.name} failed on the cluster: {cause(error)}") from error
        for level, message in records:
            log.log(level, "%s", message)
        if isinstance(result, PostEnsembleError):
            raise result
        progress(len(chunk.sources))
        return result

    def close(self) -> None:
        self.closed = True
        self._release()

    def _ready_actor(self) -> Any:
        with self._lock:
            if self.closed:
                raise MemberError("the worker is closed")
            if self._actor is not None:
                return self._actor
            remote = ray.remote(_Actor).options(**self._share.resources)
            actor = self._actor = remote.remote(self._build, self._share.device)
        if self._result(actor.revision.remote(), starting=True) != DECODER_REVISION:
            raise InputError("--ray: a node has another release of onmt_postens; install the same on all.")
        return actor

    def _result(self, reference: Any, starting: bool = False) -> Any:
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
        with self._lock:
            actor, self._actor = self._actor, None
            if actor is not None:
                ray.kill(actor)


class _Actor:
    def __init__(self, build: Builder, device: str) -> None:
        self._worker = LocalWorker(build, device, keep_all=False)
        self._records: list[tuple[int, str]] = []
        forward_log(self._records.append)

    def revision(self) -> int:
        from onmt_postens.runtime import identity  # the node's own: Ray sends this class's globals along

        return identity.DECODER_REVISION

    def translate(self, spec: MemberSpec, chunk: Chunk) -> tuple[Any, list[tuple[int, str]]]:
        """The candidates or the error, and what was logged meanwhile."""
        self._records.clear()
        try:
            if absent := [path for path in spec.checkpoints if not os.path.exists(path)]:
                raise InputError(
                    f"member {spec.name}: the node {ray.util.get_node_ip_address()} has no {absent[0]}; "
                    "with --ray, checkpoints must have the same path on every node."
                )
            return self._worker.translate(spec, chunk, lambda _: None), self._records
        except PostEnsembleError as error:
            return error, self._records


def _portable(spec: MemberSpec) -> MemberSpec:
    """With absolute paths, since a node has another working folder."""
    options = {
        name: os.path.abspath(value) if value and names_a_file(name, value) else value
        for name, value in spec.settings.host_options.items()
    }
    return dataclasses.replace(
        spec,
        checkpoints=tuple(map(os.path.abspath, spec.checkpoints)),
        settings=dataclasses.replace(spec.settings, host_options=options),
    )
