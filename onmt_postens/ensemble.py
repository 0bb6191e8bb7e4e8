"""The Python API for decoding: load members once, translate many times."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.errors import InputError
from onmt_postens.members.checking import checked, checkpoint_members, joint_member
from onmt_postens.members.choosing import Chooser
from onmt_postens.members.members_file import read_members
from onmt_postens.runtime.loaded import LoadedMembers
from onmt_postens.runtime.resources import parse_devices
from onmt_postens.runtime.runner import RunSettings
from onmt_postens.search.member import RUNTIME_ENSEMBLES
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.selection.methods import METHODS

FilePath = str | os.PathLike[str]

_SELECTOR_OPTIONS = {"lm", *(option for method in METHODS.values() for option in method.options)}


class Ensemble:
    """Several members, loaded and ready. It can be shared between threads, whose calls take turns.

    `method` is a selection method, "EnsSum" or "EnsMul"; by default the one that `weights` were fitted for,
    or PostCosB. `members` is a `--members` file, whose members follow `models`. The other arguments are the
    flags of `onmt_translate` without their dashes, such as `beam_size=10`, `replace_unk=True` or `kappa=2`.
    """

    def __init__(
        self,
        models: Sequence[FilePath] = (),
        method: str | None = None,
        *,
        members: FilePath | None = None,
        pool_size: int | None = None,
        min_members: int | None = None,
        workers: int | None = None,
        devices: Sequence[str | int] = ("cpu",),
        **options: Any,
    ) -> None:
        models = [models] if isinstance(models, str | os.PathLike) else list(models)
        for name, count in {"pool_size": pool_size, "min_members": min_members, "workers": workers}.items():
            if count is not None and (type(count) is not int or count < 1):
                raise InputError(f"{name}: expected a whole number of 1 or more, found {count!r}.")
        devices = parse_devices([devices] if isinstance(devices, str | int) else devices)
        run = RunSettings(workers, devices, min_members=min_members)
        selection = {name: options.pop(name) for name in list(options) if name in _SELECTOR_OPTIONS}
        settings = DecodeSettings().updated(options)
        self._chooser = None
        if str(method).lower() in map(str.lower, RUNTIME_ENSEMBLES):
            given = selection | {"members": members, "pool_size": pool_size, "min_members": min_members}
            if unusable := [name for name, value in given.items() if value is not None]:
                raise InputError(f"{unusable[0]} has no effect on {method}; leave it out.")
            specs = checked([joint_member(models, settings, method)] if models else [], selecting=False)
        else:
            if settings.n_best > 1:
                raise InputError("n_best: to select among each member's N best, give pool_size=N.")
            own = dataclasses.replace(settings, n_best=pool_size or 1)
            specs = checkpoint_members(models, own) + (read_members(members, own) if members else [])
            specs = checked(specs, selecting=True)
            self._chooser = Chooser(method, specs, device=devices[0], **selection)
        self._members = LoadedMembers(specs, run)

    def translate(self, lines: Iterable[str]) -> list[str]:
        """The best output for each source line."""
        sources = _source_list(lines)
        return [selection.text for selection in self.select(self.candidates(sources), sources)]

    def candidates(self, lines: Iterable[str]) -> list[list[Candidate]]:
        """Every member's output for each source line, in the members' order."""
        return self._members.candidates(_source_list(lines))

    def select(
        self, candidates: list[list[Candidate]], sources: Sequence[str] | None = None
    ) -> list[Selection]:
        """The method's choice, with every score, for each line of what `candidates` gave for `sources`."""
        if self._chooser is None:
            return [
                Selection(line[0].text, 0, tuple(each.search_score or 0.0 for each in line))
                for line in candidates
            ]
        return self._chooser.choose(candidates, sources)[1]

    def close(self) -> None:
        """Frees the models and ends the worker processes."""
        self._members.close()

    def __enter__(self) -> "Ensemble":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _source_list(lines: Iterable[str]) -> list[str]:
    sources = None if isinstance(lines, str | bytes) or not isinstance(lines, Iterable) else list(lines)
    if sources is None or not all(isinstance(line, str) for line in sources):
        raise InputError("expected a list of source lines, each a string.")
    return sources
