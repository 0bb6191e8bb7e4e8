"""Members that stay loaded from call to call, for the Python API and the service."""

import logging
import threading
import time
import weakref
from collections.abc import Sequence

from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.members.checking import build_member
from onmt_postens.runtime.runner import RunSettings, server_worker, start_workers
from onmt_postens.runtime.scheduling import on_each
from onmt_postens.runtime.workers import Builder, Worker
from onmt_postens.search.member import Candidates, Chunk, MemberSpec

#: With `min_members`, a member that has failed is left out this long, so that not every call waits for it.
REST_SECONDS = 30.0

log = logging.getLogger(__name__)


class LoadedMembers:
    """Each member belongs to one worker. Calls from several threads take turns."""

    def __init__(self, specs: Sequence[MemberSpec], run: RunSettings, build: Builder = build_member) -> None:
        run.require_enough(len(specs))
        self.specs, self._run, self._build = specs, run, build
        self._lock = threading.Lock()
        self._resting_until: dict[str, float] = {}
        self._shares = self._start()
        self._finalize = weakref.finalize(self, _close_all, self._shares)
        try:
            self.candidates([""])  # loads every member, so that the first call is as quick as the rest
        except BaseException:
            self.close()
            raise

    def candidates(self, sources: Sequence[str]) -> Candidates:
        """Each line's candidates from all members that work, in the members' order."""
        chunk = Chunk(sources)
        answers: dict[str, Candidates] = {}
        failures: dict[str, PostEnsembleError] = {}

        def decode_own_members(worker: Worker) -> None:
            for spec in self._shares[worker]:
                if spec.name in resting or (failures and self._run.min_members is None):
                    continue
                try:
                    answers[spec.name] = worker.translate(spec, chunk, lambda _: None)
                except PostEnsembleError as error:  # raised later: now, it would unload every other member
                    failures[spec.name] = error

        with self._lock:
            self._require_open()
            if any(worker.closed for worker in self._shares):  # by Ctrl-C in an earlier call
                self._shares.clear()
                self._shares |= self._start()
            resting = {name for name, until in self._resting_until.items() if until > time.monotonic()}
            on_each(list(self._shares), decode_own_members)
            self._require_open()
            self._settle(failures, len(answers))
        voters = [answers[spec.name] for spec in self.specs if spec.name in answers]
        return [[candidate for own in line for candidate in own] for line in zip(*voters, strict=True)]

    def close(self) -> None:
        self._finalize()

    def _require_open(self) -> None:
        if not self._finalize.alive:
            raise InputError("this Ensemble is closed; make a new one.")

    def _start(self) -> dict[Worker, list[MemberSpec]]:
        shares = {server_worker(self._build): [spec] for spec in self.specs if spec.server}
        local = [spec for spec in self.specs if not spec.server]
        workers = start_workers(self._run, local, len(local), self._build, keep_all=True, alone=not shares)
        return shares | {worker: local[number :: len(workers)] for number, worker in enumerate(workers)}

    def _settle(self, failures: dict[str, PostEnsembleError], left: int) -> None:
        """Raises unless enough members are left."""
        for name, error in failures.items():
            if isinstance(error, InputError) and left < (self._run.min_members or len(self.specs)):
                raise error  # the lines are at fault, and the member is well
            if left < (self._run.min_members or 0):
                self._resting_until.clear()  # some may have recovered, and now they are needed
            self._run.survive(error, left)
            if isinstance(error, MemberError):
                self._resting_until[name] = time.monotonic() + REST_SECONDS
            log.warning("%s\nCarrying on with %d members.", error, left)


def _close_all(shares: dict[Worker, list[MemberSpec]]) -> None:
    for worker in list(shares):
        worker.close()
