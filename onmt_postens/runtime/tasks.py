"""What a worker can be given to do, and what it keeps from one task to the next."""

import dataclasses
import gc
from dataclasses import dataclass, field
from typing import Any, Protocol

from onmt_postens.candidates import Candidates
from onmt_postens.decoder.devices import require_device
from onmt_postens.decoder.member import Chunk, Member, Progress
from onmt_postens.decoder.notices import decoding
from onmt_postens.errors import InputError, MemberError, PostEnsembleError, UnusableMember, reworded
from onmt_postens.members.spec import MemberSpec


@dataclass
class WorkerState:
    device: str
    #: The members that are loaded, by their names, of which a stack has several.
    members: dict[frozenset[str], Member] = field(default_factory=dict)

    def unload(self, names: frozenset[str] | None = None) -> None:
        """Whatever holds one of these members, or by default all."""
        for held in [held for held in self.members if names is None or held & names]:
            self.members.pop(held).close()


class Task(Protocol):
    """It is pickled on its way to a process or a node, and so is its result."""

    @property
    def subject(self) -> str:
        """What messages call it."""

    def run(self, state: WorkerState, progress: Progress) -> Any:
        """Every failure is a PostEnsembleError that names the subject."""

    def with_absolute_paths(self) -> "Task": ...

    def paths(self) -> list[str]:
        """What a node of a cluster must have."""


class DeviceCheck:
    """Tries the worker's GPU, so that a bad one is not blamed on the members."""

    subject = "the check of a GPU"

    def run(self, state: WorkerState, progress: Progress) -> None:
        require_device(state.device)
        import torch

        try:
            torch.ones(2, device=state.device).sum().item()
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{state.device} does not work ({cause}). Run `onmt_postens doctor`.") from error

    def with_absolute_paths(self) -> "DeviceCheck":
        return self

    def paths(self) -> list[str]:
        return []


@dataclass(frozen=True)
class Decoding:
    """One member's candidates for one chunk."""

    spec: MemberSpec
    chunk: Chunk
    #: Whether the worker's other members stay loaded.
    keep_loaded: bool

    @property
    def subject(self) -> str:
        return f"member {self.spec.name}"

    def run(self, state: WorkerState, progress: Progress) -> Candidates:
        try:
            with decoding(self.spec.name, self.chunk.skips_transforms):
                lines = self._member(state).translate(self.chunk, progress)
            if len(lines) != len(self.chunk.sources) or not all(lines):
                raise MemberError(f"it answered {sum(map(bool, lines))} of {len(self.chunk.sources)} lines.")
        except PostEnsembleError as error:
            raise reworded(error, f"{self.subject}: {error}") from error
        except (Exception, SystemExit) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:400]
            raise MemberError(f"{self.subject} failed: {cause}") from error
        return lines

    def with_absolute_paths(self) -> "Decoding":
        return dataclasses.replace(self, spec=self.spec.with_absolute_paths())

    def paths(self) -> list[str]:
        return self.spec.files()

    def _member(self, state: WorkerState) -> Member:
        names = frozenset(self.spec.member_names())
        if names not in state.members:
            loaded = len(state.members)
            state.unload(names if self.keep_loaded else None)
            if len(state.members) < loaded:
                gc.collect()  # The host's modules hold cycles; free them before the next weights come.
            try:
                state.members[names] = self.spec.load(state.device)
            except InputError as error:
                raise UnusableMember(str(error)) from error
        return state.members[names]
