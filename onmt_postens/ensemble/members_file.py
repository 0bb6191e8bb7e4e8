"""Reads `--members FILE.yaml`, which gives each member its own name, transforms and decoding settings."""

import os
from pathlib import Path
from typing import Any

import yaml

from onmt_postens.decoding.member import MemberSpec
from onmt_postens.decoding.settings import DecodeSettings, names_a_file
from onmt_postens.ensemble.members import canonical_rule
from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_lines
from onmt_postens.files.names import member_names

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
    entries = _entries(path)
    models = []
    for number, entry in enumerate(entries, 1):
        model = entry.pop("model", None)
        files = model if isinstance(model, list) else [model]
        if not files or not all(isinstance(file, str) for file in files):
            raise InputError(f"{path}, member {number}: needs `model:` with a checkpoint's path.")
        models.append(tuple(_beside(path, file) for file in files))
    specs = []
    stems = member_names([files[0] for files in models])
    for number, (entry, files, stem) in enumerate(zip(entries, models, stems, strict=True), 1):
        try:
            specs.append(_member(path, entry, files, stem, defaults))
        except InputError as error:
            raise InputError(f"{path}, member {number}: {error}") from error
    return specs


def _entries(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    try:
        content = yaml.load("\n".join(read_lines(path)), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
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


def _member(
    path: str | os.PathLike[str],
    entry: dict[str, Any],
    files: tuple[str, ...],
    stem: str,
    defaults: DecodeSettings,
) -> MemberSpec:
    rule = entry.pop("runtime_ensemble", None)
    rule = rule and canonical_rule(rule)
    if len(files) > 1 and not rule:
        raise InputError("several models need `runtime_ensemble: EnsSum` or `EnsMul`.")
    if "n_best" in entry:
        raise InputError("n_best belongs to the whole run, not to a member's decoding.")
    name = str(entry.pop("name", None) or rule or stem)
    options = {
        key: _beside(path, value) if names_a_file(key, value) else value for key, value in entry.items()
    }
    return MemberSpec(name, files, defaults.updated(options), rule)


def _beside(members_file: str | os.PathLike[str], name: str) -> str:
    """A relative path is looked for beside the file first, and then, as the host does, from here."""
    name = os.path.expanduser(name)
    beside = Path(members_file).parent / name
    return str(beside) if name and (beside.exists() or not os.path.exists(name)) else name
