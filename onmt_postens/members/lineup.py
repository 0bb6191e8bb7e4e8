"""The members of a run, gathered from -model and a members file, and checked."""

import dataclasses
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from onmt_postens.decoder.settings import DecodeSettings, canonical_rule
from onmt_postens.errors import InputError
from onmt_postens.files.names import member_names
from onmt_postens.files.streams import FilePath
from onmt_postens.members.checkpoint.spec import CheckpointSpec
from onmt_postens.members.ctranslate2.folder import is_ctranslate2, package_folder, refuse_in_runtime_ensemble
from onmt_postens.members.ctranslate2.spec import CTranslate2Spec
from onmt_postens.members.ctranslate2.tags import Tags
from onmt_postens.members.entry import weighted
from onmt_postens.members.hugging_face.spec import (
    HuggingFaceSpec,
    all_hugging_face,
    is_hugging_face,
    without_prefix,
)
from onmt_postens.members.members_file import read_members
from onmt_postens.members.options import idle_transform_options
from onmt_postens.members.spec import MemberSpec
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.selection.votes import Votes

log = logging.getLogger(__name__)


def separate_members(
    models: Sequence[FilePath],
    settings: DecodeSettings,
    members_file: FilePath | None = None,
    pool_size: int | None = None,
    prompt: str | None = None,
) -> list[MemberSpec]:
    """For a post-ensemble: one member for each model, and then those of the file."""
    _refuse_idle_prompt(models, prompt)
    # -n_best counts selected lines there. Passed on, it would change when each member's search stops.
    settings = dataclasses.replace(settings, n_best=pool_size or 1)
    if not settings.samples:  # Copies that sample each draw their own.
        models = distinct_models(models)
    specs: list[MemberSpec] = [
        _own_member(name, path, settings, prompt) for name, path in zip(_names(models), models, strict=True)
    ]
    if members_file:
        specs += read_members(members_file, settings, pool_size, specs)
    if pool_size:
        specs = [
            _drawing(spec, pool_size) if spec.settings.samples and not spec.is_remote else spec
            for spec in specs
        ]
    return checked(specs, selecting=True)


def distinct_models(models: Sequence[FilePath]) -> list[FilePath]:
    """A model that is named again, by any path, counts once."""
    distinct: dict[str, FilePath] = {}
    for path in models:
        distinct.setdefault(os.path.realpath(_place(path)), path)
    if len(distinct) < len(models):
        log.info(
            "a model that is given several times counts once: %d of %d are left", len(distinct), len(models)
        )
    return list(distinct.values())


def _place(path: FilePath) -> FilePath:
    return package_folder(path) if is_ctranslate2(path) else without_prefix(path)


def _names(models: Sequence[FilePath]) -> list[str]:
    # A name on the hub may have a dot, and keeps what follows it.
    is_on_hub = [is_hugging_face(path) and not os.path.isdir(_place(path)) for path in models]
    return member_names(
        [f"{_place(path)}.hf" if hub else _place(path) for path, hub in zip(models, is_on_hub, strict=True)]
    )


def _refuse_idle_prompt(models: Sequence[FilePath], prompt: str | None) -> None:
    if prompt is not None and not any(map(is_hugging_face, models)):
        raise InputError(
            "--prompt is for the Hugging Face models of -model; in a members file, give `prompt:`."
        )


def _own_member(name: str, path: FilePath, settings: DecodeSettings, prompt: str | None) -> MemberSpec:
    if is_ctranslate2(path):
        return CTranslate2Spec(name=name, folder=os.fspath(path), settings=settings)
    if is_hugging_face(path):
        return HuggingFaceSpec.named([path], settings, prompt, name=name)
    return CheckpointSpec(name=name, checkpoints=(os.fspath(path),), settings=settings)


def _drawing(spec: MemberSpec, count: int) -> MemberSpec:
    """A search draws -beam_size samples and keeps the likeliest, so they are fair only if all are kept."""
    return dataclasses.replace(spec, settings=dataclasses.replace(spec.settings, beam_size=count))


def joint_member(
    models: Sequence[FilePath],
    settings: DecodeSettings,
    rule: str | None,
    weights: Any = None,
    prompt: str | None = None,
) -> MemberSpec:
    """One member that searches with all the models at once, by EnsSum, EnsMul or the host's rule.

    `weights` are as for selecting: a file or a mapping by the models' names, or a list in their order.
    """
    _refuse_idle_prompt(models, prompt)
    rule, models = rule and canonical_rule(rule), distinct_models(models)
    if len(models) == 1 and not rule:
        return _own_member(_names(models)[0], models[0], settings, prompt)
    refuse_in_runtime_ensemble(models)
    read = SelectionSettings(weights=weights).with_files_read()
    votes, names = Votes(read.weights, source=read.weights_source), _names(models)
    votes.check_members(names)
    models, shares = weighted(models, [votes.by_name[name] for name in names] if votes.by_name else weights)
    joining: dict[str, Any] = {"name": rule or "ensemble", "runtime_ensemble": rule, "shares": shares}
    if not all_hugging_face(models):
        return CheckpointSpec(checkpoints=tuple(map(str, models)), settings=settings, **joining)
    if not rule:
        raise InputError("several Hugging Face models need --post_ensemble, or --runtime_ensemble EnsSum.")
    return HuggingFaceSpec.named(models, settings, prompt, **joining)


def checked(specs: Sequence[MemberSpec], selecting: bool) -> list[MemberSpec]:
    """`MemberSpec.checked` for each, with a random stream of its own if it samples."""
    if not specs:
        raise InputError("no members were given: name at least one checkpoint.")
    if repeated := [name for name, count in Counter(spec.name for spec in specs).items() if count > 1]:
        raise InputError(f"two members are named {repeated[0]}; give each its own name.")
    ready = []
    for number, spec in enumerate(specs):
        try:
            ready.append(spec.checked(selecting))
        except InputError as error:
            if all(other.settings == spec.settings for other in specs):
                raise  # It names a file, or a flag that all the members share.
            raise InputError(f"member {spec.name}: {error}") from error
        if ready[-1].settings.samples and not spec.is_remote:
            ready[-1] = dataclasses.replace(ready[-1], random_stream=number)
        elif (key := spec.copy_key()) is not None:
            # Not by its position, or a new member above it would have its requests paid for again.
            earlier_copies = sum(other.copy_key() == key for other in specs[:number])
            ready[-1] = dataclasses.replace(ready[-1], random_stream=earlier_copies)
    _warn_of_idle_transform_options(ready)
    return ready


def _warn_of_idle_transform_options(specs: Sequence[MemberSpec]) -> None:
    """A flag holds for every member, so it is idle only if none of them reads it."""
    idle, read = {}, set()
    for spec in specs:
        if not isinstance(spec, CheckpointSpec | CTranslate2Spec):
            continue
        unread = idle_transform_options(spec.settings.host_options)
        has_tags = isinstance(spec, CTranslate2Spec) and spec.tags != Tags()
        for name, value in spec.settings.host_options.items():
            if name not in unread or (has_tags and name.endswith("_lang")):
                read.add((name, repr(value)))
            elif isinstance(spec, CheckpointSpec):  # A folder has said so itself.
                idle[name, repr(value)] = unread[name]
    for option, transforms in idle.items():
        if option not in read:
            log.warning("-%s does nothing without -transforms %s.", option[0], " or ".join(transforms))


def without_dropped(specs: Sequence[MemberSpec], dropped: Collection[str]) -> list[MemberSpec]:
    """If none would be left, all stay, and the selector says which members it lacks."""
    kept = [spec for spec in specs if spec.name not in dropped] or list(specs)
    if len(kept) < len(specs):
        log.info("decoding only the members that --keep kept: %s", ", ".join(spec.name for spec in kept))
    return kept


def most_candidates(specs: Sequence[MemberSpec]) -> int | None:
    """On one line, from all the members; None if that is not known beforehand."""
    counts = [spec.candidates_a_line() for spec in specs]
    return None if None in counts else sum(filter(None, counts))


def own_weights(specs: Sequence[MemberSpec]) -> dict[str, float]:
    """The weights that the members bring, 1 for those without; empty if none has one."""
    if all(spec.weight is None for spec in specs):
        return {}
    return {spec.name: 1.0 if spec.weight is None else spec.weight for spec in specs}


def log_engines(specs: Sequence[MemberSpec], device: str) -> None:
    """One line for each decoder that these members use."""
    names_by_note = defaultdict(list)
    for spec in specs:
        if note := spec.engine_note(device):
            names_by_note[note].append(spec.name)
    for note, names in names_by_note.items():
        who = ", ".join(names) if len(names) <= 4 else f"{names[0]} and {len(names) - 1} more"
        log.log(note.level, "%s: %s", who, note.text)
