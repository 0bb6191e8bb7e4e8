"""A second copy of the ensemble, in a process of low priority, for large requests.

Nothing interrupts a member in the middle of a line, and chrF holds the interpreter's lock. Only the operating
system can set such work aside when a small request comes.
"""

import dataclasses
import functools
import os
import pickle
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import psutil

from onmt_postens.ensemble import Ensemble, Plan
from onmt_postens.errors import InputError, MemberError, PostEnsembleError
from onmt_postens.runtime.identity import Stamp, file_stamp
from onmt_postens.runtime.tasks import WorkerState
from onmt_postens.runtime.workers import ProcessWorker
from onmt_postens.search.capacity import usable_cores, usable_memory
from onmt_postens.search.member import Progress
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.selection.methods import METHODS
from onmt_postens.service.backend import Backend
from onmt_postens.service.priority import giving_way
from onmt_postens.user_code.loading import FunctionName

#: The method of `Backend` that a copy runs.
Route = Literal["translate", "select"]


class NoCopy(MemberError):
    """The copy cannot be loaded, so the first ensemble must do the work."""


class BackgroundCopy:
    """Make it before the first ensemble loads. Its process starts at the first call."""

    def __init__(self, route: Route, plan: Plan, decoding: DecodeSettings) -> None:
        self._route = route
        if route == "select":  # It never decodes, so it then loads no member.
            plan = dataclasses.replace(plan, run=dataclasses.replace(plan.run, keep_loaded=False))
        self._recipe = pickle.dumps(
            (plan, decoding, {path: file_stamp(path) for path in _files(route, plan)})
        )
        self._worker = ProcessWorker("cpu", usable_cores())
        self._has_started = False

    def __call__(self, lines: list[Any]) -> list[Any]:
        if not self._has_started:
            self._require_memory()
            self._has_started = True
        return self._worker.run(_Slice(self._recipe, self._route, lines), lambda _: None)

    def close(self) -> None:
        self._worker.close()

    def _require_memory(self) -> None:
        server = psutil.Process()
        copied = [server, *server.children()] if self._route == "translate" else [server]
        try:
            needed = sum(process.memory_info().rss for process in copied)
        except psutil.Error as error:
            raise NoCopy(f"its size is unknown ({error})") from None
        if 2 * needed > usable_memory():
            raise NoCopy(f"its {needed / 1e9:.1f} GB would take over half of the free memory")


@dataclass(frozen=True)
class _Slice:
    """A task for the copy's process."""

    recipe: bytes
    route: Route
    lines: list[Any]
    subject = "a large request"

    def run(self, state: WorkerState, progress: Progress) -> list[Any]:
        return getattr(_loaded(self.recipe), self.route)(self.lines)

    def with_absolute_paths(self) -> "_Slice":
        return self

    def paths(self) -> list[str]:
        return []


@functools.cache
def _loaded(recipe: bytes) -> Backend:
    plan, decoding, stamps = pickle.loads(recipe)
    _require_unchanged(stamps)
    try:
        with giving_way():
            return Backend(Ensemble.from_plan(plan), decoding)
    except (PostEnsembleError, OSError) as error:
        raise NoCopy(str(error).rstrip(".")) from None


def _require_unchanged(stamps: dict[str, Stamp]) -> None:
    """Or else large and small requests would be answered by different models."""
    for path, stamp in stamps.items():
        if file_stamp(path) != stamp:
            raise NoCopy(f"{path} has changed since the server started")


def _files(route: Route, plan: Plan) -> list[str]:
    """Those that the copy may read."""
    paths, reads_members = [plan.language_model], route == "translate"
    if settings := plan.selection:
        named = [settings.embeddings, settings.idf_corpus, settings.stop_words, settings.sentence_model]
        paths += [each for each in named if isinstance(each, str | os.PathLike)]
        functions = [each for each in (settings.utility, settings.similarity) if isinstance(each, str)]
        with suppress(InputError):  # The ensemble will say which flag is wrong.
            paths += [each.place for each in map(FunctionName.parse, functions) if each.is_file]
        reads_members |= bool(settings.fuse) or "embeddings" in METHODS[str(settings.method)].options
    if reads_members:
        paths += [path for spec in plan.members for path in spec.files()]
    return [os.fspath(path) for path in paths if path]
