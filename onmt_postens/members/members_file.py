"""Reads `--members FILE.yaml`, which gives each member its own kind, name, weight and decoding settings."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.files.names import member_names
from onmt_postens.files.streams import FilePath
from onmt_postens.files.validation import refuse_other_version
from onmt_postens.files.yaml_files import read_yaml
from onmt_postens.members.checkpoint.spec import CheckpointSpec
from onmt_postens.members.ctranslate2.folder import is_ctranslate2, refuse_in_runtime_ensemble
from onmt_postens.members.ctranslate2.spec import CTranslate2Spec
from onmt_postens.members.entry import Entry
from onmt_postens.members.hugging_face.spec import HuggingFaceSpec
from onmt_postens.members.python import PythonSpec
from onmt_postens.members.remote.endpoint import EndpointSpec
from onmt_postens.members.remote.eole_server import EoleServerSpec
from onmt_postens.members.remote.server import ServerSpec
from onmt_postens.members.spec import MemberSpec

FORMAT_VERSION = 1

#: The kinds of member, by the key that marks an entry as one.
KINDS: dict[str, type[MemberSpec]] = {
    "model": CheckpointSpec,
    "url": ServerSpec,
    "eole_server": EoleServerSpec,
    "hf": HuggingFaceSpec,
    "python": PythonSpec,
    "openai": EndpointSpec,
}

_Weight = Annotated[float, Interval(ge=0, le=1e300)]


def read_members(
    path: FilePath, defaults: DecodeSettings, pool_size: int | None, earlier: Sequence[MemberSpec] = ()
) -> list[MemberSpec]:
    """The file's members, each with `defaults` for the settings that it leaves out.

    An entry that only repeats another, or one of the `earlier` members, is left out.
    """
    return members_of(read_entries(path), path, defaults, pool_size, earlier)


def members_of(
    entries: Sequence[dict[str, Any]],
    path: FilePath,
    defaults: DecodeSettings,
    pool_size: int | None,
    earlier: Sequence[MemberSpec] = (),
) -> list[MemberSpec]:
    specs = []
    for number, keys in enumerate(entries, 1):
        try:
            specs.append(_member(keys, Entry(keys, Path(path).parent, defaults, pool_size)))
        except InputError as error:
            raise InputError(f"{path}, member {number}: {error}") from error
    if all(spec.weight == 0 for spec in specs):
        raise InputError(f"{path}: every weight is 0, so no member has a vote.")
    before = [*earlier, *specs]
    return _named([spec for at, spec in enumerate(specs, len(earlier)) if not _repeats(spec, before[:at])])


def _repeats(spec: MemberSpec, others: Sequence[MemberSpec]) -> bool:
    """Not if it has a name of its own, or may sample."""
    if spec.name or spec.settings.samples or not isinstance(spec, CheckpointSpec | CTranslate2Spec):
        return False
    alike = (dataclasses.replace(each, name="") for each in others if type(each) is type(spec))
    return any(each.with_absolute_paths() == spec.with_absolute_paths() for each in alike)


def read_entries(path: FilePath) -> list[dict[str, Any]]:
    content = read_yaml(path)
    if isinstance(content, dict) and "members" in content:
        try:
            refuse_other_version(content, FORMAT_VERSION)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        if others := [key for key in content if key not in ("members", "version")]:
            raise InputError(
                f"{path}: unknown key {others[0]!r}; settings go under a member or on the command line."
            )
        content = content["members"]
    elif isinstance(content, dict) and not KINDS.keys().isdisjoint(content):  # One entry needs no dash.
        content = [content]
    if not (content and isinstance(content, list) and all(isinstance(each, str | dict) for each in content)):
        raise InputError(f"{path}: expected `members:` and under it a list such as `- model: a.pt`.")
    return [
        {"model": each} if isinstance(each, str) else {str(key): value for key, value in each.items()}
        for each in content
    ]


def _kind(keys: dict[str, Any], entry: Entry) -> type[MemberSpec]:
    present = [key for key in KINDS if key in keys]
    marks = [key for key in present if not any(key in KINDS[other].other_marks for other in present)]
    if len(marks) != 1:
        found = f"{' and '.join(marks)}; is a dash missing?" if marks else f"{', '.join(keys)}."
        raise InputError(f"needs one of {', '.join(f'`{key}:`' for key in KINDS)}; found {found}")
    if empty := [key for key, value in keys.items() if value is None]:
        raise InputError(f"{empty[0]}: has no value; give one, or leave it out.")
    return CTranslate2Spec if marks == ["model"] and _names_ctranslate2(keys, entry) else KINDS[marks[0]]


def _names_ctranslate2(keys: dict[str, Any], entry: Entry) -> bool:
    """`model:` takes whatever -model does, so only its path tells these two kinds apart."""
    named = keys.get("model")
    names = named if isinstance(named, list) else [named]
    paths = [entry.path(name) for name in names if isinstance(name, str) and name]
    if len(names) > 1 or "runtime_ensemble" in keys:
        refuse_in_runtime_ensemble(paths)
    return any(map(is_ctranslate2, paths))


def _member(keys: dict[str, Any], entry: Entry) -> MemberSpec:
    """Its name is empty unless the entry gives one."""
    kind = _kind(keys, entry)
    if "n_best" in entry:
        raise InputError(
            "n_best belongs to the whole run; --pool_size takes several outputs from each member."
        )
    name = entry.take("name", Any, "")  # YAML makes a number of `2` and a date of `2024-05-01`.
    if isinstance(name, list | dict):
        raise InputError(f"name: expected text, found {name!r}.")
    weight = entry.take("weight", _Weight)
    return dataclasses.replace(kind.from_entry(entry), name=str(name), weight=weight)


def _named(specs: list[MemberSpec]) -> list[MemberSpec]:
    """Gives the members without a name one that no other has."""
    defaults = [spec.default_name() for spec in specs if not spec.name]
    stems = iter(member_names([default for default in defaults if isinstance(default, Path)]))
    wishes = iter([next(stems) if isinstance(default, Path) else default for default in defaults])
    taken = {spec.name for spec in specs}
    named = []
    for spec in specs:
        if not spec.name:
            wish = next(wishes)
            choices = itertools.chain([wish], (f"{wish}#{copy}" for copy in itertools.count(2)))
            spec = dataclasses.replace(spec, name=next(name for name in choices if name not in taken))
            taken.add(spec.name)
        named.append(spec)
    return named
