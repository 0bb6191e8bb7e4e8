"""The Python API for decoding: load members once, translate many times."""

import functools
import os
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.decoding.member import RUNTIME_ENSEMBLES, Candidates, Chunk, MemberSpec
from onmt_postens.decoding.resources import parse_devices
from onmt_postens.decoding.saved import side_by_side
from onmt_postens.decoding.scheduling import on_each
from onmt_postens.decoding.settings import DecodeSettings
from onmt_postens.decoding.workers import Worker
from onmt_postens.ensemble.choosing import Chooser
from onmt_postens.ensemble.members import checked, checkpoint_members, joint_member, weight_bytes
from onmt_postens.ensemble.members_file import read_members
from onmt_postens.ensemble.running import RunSettings, start_workers
from onmt_postens.errors import InputError
from onmt_postens.selection.methods import DEFAULT_METHOD, METHODS

FilePath = str | os.PathLike[str]

_SELECTOR_OPTIONS = {"lm", *(option for method in METHODS.values() for option in method.options)}


class Ensemble:
    """Several checkpoints, loaded and ready. It can be shared between threads, whose calls take turns.

    `method` is a selection method, "EnsSum" or "EnsMul". `members` is a `--members` file, whose members
    follow `models`. `options` are the decoding and selection flags of `onmt_translate` without their
    dashes, such as `beam_size=10`, `replace_unk=True` or `kappa=2`.
    """

    def __init__(
        self,
        models: Sequence[FilePath] = (),
        method: str = DEFAULT_METHOD,
        *,
        members: FilePath | None = None,
        workers: int | None = None,
        devices: Sequence[str | int] = ("cpu",),
        **options: Any,
    ) -> None:
        models = [models] if isinstance(models, str | os.PathLike) else list(models)
        if workers is not None and (type(workers) is not int or workers < 1):
            raise InputError(f"workers: expected a whole number of 1 or more, found {workers!r}.")
        run = RunSettings(workers, parse_devices([devices] if isinstance(devices, str | int) else devices))
        selection = {name: options.pop(name) for name in list(options) if name in _SELECTOR_OPTIONS}
        settings = DecodeSettings().updated(options)
        self._chooser = None
        if str(method).lower() in map(str.lower, RUNTIME_ENSEMBLES):
            if unusable := [*selection, *(["members"] if members else [])]:
                raise InputError(f"{unusable[0]} has no effect on {method}; leave it out.")
            self._specs = checked([joint_member(models, settings, method)] if models else [], selecting=False)
        else:
            specs = checkpoint_members(models, settings) + (
                read_members(members, settings) if members else []
            )
            self._specs = checked(specs, selecting=True)
            self._chooser = Chooser(method, self._specs, device=run.devices[0], **selection)
        self._lock = threading.Lock()
        largest = max(map(weight_bytes, self._specs))
        self._start_workers = functools.partial(start_workers, run, len(self._specs), largest, keep_all=True)
        self._workers = self._start_workers()
        self._finalize = weakref.finalize(self, _close_all, self._workers)
        self.candidates([""])  # loads every member, so that the first call is as quick as the rest

    def translate(self, lines: Iterable[str]) -> list[str]:
        """The best output for each source line."""
        return [selection.text for selection in self.select(self.candidates(lines))]

    def candidates(self, lines: Iterable[str]) -> list[list[Candidate]]:
        """Every member's output for each source line, in the members' order."""
        sources = None if isinstance(lines, str | bytes) else list(lines)
        if sources is None or not all(isinstance(line, str) for line in sources):
            raise InputError("expected a list of source lines, each a string.")
        chunk = Chunk(sources)
        answers: dict[str, Candidates] = {}

        def decode_own_members(worker: Worker) -> None:
            for spec in self._members_of(worker):
                answers[spec.name] = worker.translate(spec, chunk, lambda _: None)

        with self._lock:
            if not self._finalize.alive:
                raise InputError("this Ensemble is closed; make a new one.")
            if any(worker.closed for worker in self._workers):  # by an earlier failure or Ctrl-C
                self._workers[:] = self._start_workers()
            on_each(self._workers, decode_own_members)
        return side_by_side([answers[spec.name] for spec in self._specs])

    def select(self, candidates: list[list[Candidate]]) -> list[Selection]:
        """The method's choice, with every score, for each line of what `candidates` gave."""
        if self._chooser is None:
            return [
                Selection(line[0].text, 0, tuple(each.search_score or 0.0 for each in line))
                for line in candidates
            ]
        with self._lock:
            return self._chooser.choose(candidates)[1]

    def close(self) -> None:
        """Frees the models and ends the worker processes."""
        self._finalize()

    def __enter__(self) -> "Ensemble":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _members_of(self, worker: Worker) -> list[MemberSpec]:
        return self._specs[self._workers.index(worker) :: len(self._workers)]


def _close_all(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.close()
