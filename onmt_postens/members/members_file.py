"""Reads `--members FILE.yaml`, which gives each member its own kind, name, weight and decoding settings."""

import dataclasses
import itertools
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_lines
from onmt_postens.files.names import member_names
from onmt_postens.members import entries as member_kinds
from onmt_postens.members import hugging_face as hf_member
from onmt_postens.members import server as server_member
from onmt_postens.members.checking import canonical_rule
from onmt_postens.search.member import HuggingFaceModel, MemberSpec
from onmt_postens.search.settings import DecodeSettings, names_a_file

FORMAT_VERSION = 1


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key: PyYAML would keep the last, and a forgotten dash would lose a member."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_members(path: str | os.PathLike[str], defaults: DecodeSettings) -> list[MemberSpec]:
    """The file's members, each with `defaults` for the settings that it leaves out."""
    specs = []
    for number, entry in enumerate(_entries(path), 1):
        try:
            specs.append(_member(path, entry, defaults))
        except InputError as error:
            raise InputError(f"{path}, member {number}: {error}") from error
    if all(spec.weight == 0 for spec in specs):
        raise InputError(f"{path}: every weight is 0, so no member has a vote.")
    return _named(specs)


def _entries(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    try:
        content = yaml.load("\n".join(read_lines(path)), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from error
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}.") from error
    if isinstance(content, dict) and "members" in content:
        if content.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(
                f"{path}: has version {content['version']!r}; this release reads {FORMAT_VERSION}."
            )
        if others := [key for key in content if key not in ("members", "version")]:
            raise InputError(
                f"{path}: unknown key {others[0]!r}; settings go under a member or on the command line."
            )
        content = content["members"]
    if (
        not isinstance(content, list)
        or not content
        or not all(isinstance(each, str | dict) for each in content)
    ):
        raise InputError(f"{path}: expected `members:` and under it a list such as `- model: a.pt`.")
    return [
        {"model": each} if isinstance(each, str) else {str(key): value for key, value in each.items()}
        for each in content
    ]


def _member(path: str | os.PathLike[str], entry: dict[str, Any], defaults: DecodeSettings) -> MemberSpec:
    """Its name is empty unless the entry gives one."""
    kinds = [key for key in ("model", "url", "hf") if key in entry]
    if len(kinds) != 1:
        found = f"found {' and '.join(kinds)}; is a dash missing?" if kinds else f"found {', '.join(entry)}."
        raise InputError(f"needs one of `model:` (a checkpoint), `url:` (a server) and `hf:`; {found}")
    if empty := [key for key, value in entry.items() if value is None]:
        raise InputError(f"{empty[0]}: has no value; give one, or leave it out.")
    if "n_best" in entry:
        raise InputError(
            "n_best belongs to the whole run; --pool_size takes several outputs from each member."
        )
    place, name, weight = entry.pop(kinds[0]), entry.pop("name", ""), entry.pop("weight", None)
    if isinstance(name, list | dict):
        raise InputError(f"name: expected text, found {name!r}.")
    describe = {"model": _checkpoints, "url": _server, "hf": _hugging_face}[kinds[0]]
    fields: dict[str, Any] = {"checkpoints": ()} | describe(path, place, entry)
    options = {
        key: _beside(path, value) if names_a_file(key, value) else value for key, value in entry.items()
    }
    return MemberSpec(
        str(name),
        settings=defaults.updated(options),
        weight=None if weight is None else member_kinds.number("weight", weight, 0, 1e300),
        **fields,
    )


def _checkpoints(path: str | os.PathLike[str], place: Any, entry: dict[str, Any]) -> dict[str, Any]:
    files = place if isinstance(place, list) else [place]
    if not files or not all(isinstance(file, str) and file for file in files):
        raise InputError(f"model: expected a checkpoint's path, found {place!r}.")
    if any("://" in file for file in files):
        raise InputError("model: is for a checkpoint's path; a server goes under `url:`.")
    if "prompt" in entry:
        raise InputError("prompt: a checkpoint takes `transforms: [prefix]` and `src_prefix:` instead.")
    rule = entry.pop("runtime_ensemble", None)
    if len(files) > 1 and not rule:
        raise InputError("several models need `runtime_ensemble: EnsSum` or `EnsMul`.")
    return {
        "checkpoints": tuple(_beside(path, file) for file in files),
        "runtime_ensemble": canonical_rule(rule) if rule else None,
    }


def _server(_path: str | os.PathLike[str], place: Any, entry: dict[str, Any]) -> dict[str, Any]:
    fields = {"server": member_kinds.take_server(place, entry), "prompt": member_kinds.take_prompt(entry)}
    why = "a server decodes with the settings of its own config; set it there."
    member_kinds.refuse_other_keys(entry, server_member.HONOURED, member_kinds.SERVER_KEYS, why)
    return fields


def _hugging_face(path: str | os.PathLike[str], place: Any, entry: dict[str, Any]) -> dict[str, Any]:
    revision = entry.pop("revision", None)
    if not isinstance(place, str) or not place or not isinstance(revision, str | None):
        raise InputError("hf: expected a model's name or folder, and `revision:` as text in quotes.")
    folder, prompt = _beside(path, place), member_kinds.take_prompt(entry)
    why = "a Hugging Face model cannot follow it; see docs/members.md."
    member_kinds.refuse_other_keys(entry, hf_member.HONOURED, ["revision"], why)
    return {"hf": HuggingFaceModel(folder if os.path.isdir(folder) else place, revision), "prompt": prompt}


def _named(specs: list[MemberSpec]) -> list[MemberSpec]:
    """Gives the members without a name one that no other has."""
    stems = iter(member_names([spec.checkpoints[0] for spec in specs if _named_by_file(spec)]))
    taken = {spec.name for spec in specs}
    named = []
    for spec in specs:
        if not spec.name:
            base = name = next(stems) if _named_by_file(spec) else _plain_name(spec)
            copies = itertools.count(2)
            while name in taken:
                name = f"{base}#{next(copies)}"
            taken.add(name)
            spec = dataclasses.replace(spec, name=name)
        named.append(spec)
    return named


def _named_by_file(spec: MemberSpec) -> bool:
    return bool(spec.checkpoints) and not spec.name and not spec.runtime_ensemble


def _plain_name(spec: MemberSpec) -> str:
    if spec.server:
        host = urlsplit(spec.server.url).netloc
        return host if spec.server.model_id is None else f"{host}/{spec.server.model_id}"
    return Path(os.path.abspath(spec.hf.name)).name if spec.hf else str(spec.runtime_ensemble)


def _beside(members_file: str | os.PathLike[str], name: str) -> str:
    """A relative path is looked for beside the file first, and then, as the host does, from here."""
    name = os.path.expanduser(name)
    beside = Path(members_file).parent / name
    return str(beside) if name and (os.path.exists(beside) or not os.path.exists(name)) else name
