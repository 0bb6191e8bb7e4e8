"""From checkpoints and settings to checked member descriptions, and from those to members."""

import dataclasses
import logging
import os
from collections import Counter
from collections.abc import Sequence

from onmt_postens.checkpoints.reader import Checkpoint, open_checkpoint
from onmt_postens.errors import InputError
from onmt_postens.files.names import member_names
from onmt_postens.lstm.structure import Structure
from onmt_postens.members import hugging_face as hf_member
from onmt_postens.members.checkpoint import build_checkpoint_member
from onmt_postens.runtime.resources import require_device
from onmt_postens.search.member import (
    RUNTIME_ENSEMBLES,
    HuggingFaceModel,
    Member,
    MemberSpec,
    changed_settings,
)
from onmt_postens.search.settings import DecodeSettings

#: The host's options that report on one search, and so mean nothing for a choice among several.
SINGLE_SEARCH_OPTIONS = ("report_align", "gold_align", "align_debug", "attn_debug", "verbose")

log = logging.getLogger(__name__)

Paths = Sequence[str | os.PathLike[str]]


def checkpoint_members(paths: Paths, settings: DecodeSettings) -> list[MemberSpec]:
    """One member for each checkpoint."""
    return [
        MemberSpec(name, (os.fspath(path),), settings)
        for name, path in zip(member_names(paths), paths, strict=True)
    ]


def joint_member(paths: Paths, settings: DecodeSettings, rule: str | None) -> MemberSpec:
    """One member that searches with all the checkpoints at once, by EnsSum, EnsMul or the host's rule."""
    rule = rule and canonical_rule(rule)
    name = rule or (member_names(paths)[0] if len(paths) == 1 else "ensemble")
    return MemberSpec(name, tuple(os.fspath(path) for path in paths), settings, rule)


def canonical_rule(name: str) -> str:
    for rule in RUNTIME_ENSEMBLES:
        if str(name).lower() == rule.lower():
            return rule
    raise InputError(f"--runtime_ensemble: expected {' or '.join(RUNTIME_ENSEMBLES)}, found {name!r}.")


def checked(specs: Sequence[MemberSpec], selecting: bool) -> list[MemberSpec]:
    """Finds before any decoding what would stop a member, and gives its options the host's types.

    `selecting` says that a selector will choose among the members' outputs.
    """
    if not specs:
        raise InputError("no members were given: name at least one checkpoint.")
    if repeated := [name for name, count in Counter(spec.name for spec in specs).items() if count > 1]:
        raise InputError(f"two members are named {repeated[0]}; give each its own name.")
    for spec in specs:
        _check_checkpoints(spec)
    verified: dict[str, DecodeSettings] = {}
    ready = []
    for number, spec in enumerate(specs):
        try:
            if spec.hf:
                spec = _checked_hf(spec, spec.hf)
            elif not spec.server:
                key = repr(spec.settings)
                verified[key] = verified.get(key) or _checked_settings(spec.settings)
                spec = dataclasses.replace(spec, settings=verified[key])
            _refuse_unhonoured(spec.settings, selecting, spec)
        except InputError as error:
            own = specs[number].settings
            alike = all(other.settings == own and other.checkpoints for other in specs)
            raise InputError(str(error) if alike else f"member {spec.name}: {error}") from error
        samples = spec.settings.samples and not spec.server
        ready.append(dataclasses.replace(spec, random_stream=number * samples))
    return ready


def weight_bytes(spec: MemberSpec) -> int:
    if spec.hf:
        return hf_member.parameter_bytes(spec.hf)
    return sum(open_checkpoint(path).weight_bytes for path in spec.checkpoints)


def build_member(spec: MemberSpec, device: str) -> Member:
    if spec.server:
        from onmt_postens.members.server import ServerMember

        return ServerMember(spec)
    if spec.hf:
        require_device(device)
        return hf_member.HuggingFaceMember(spec, device)
    return build_checkpoint_member(spec, device)


def _checked_hf(spec: MemberSpec, model: HuggingFaceModel) -> MemberSpec:
    """Flags such as -replace_unk are meant for the checkpoints beside it, so they draw only a warning."""
    given = changed_settings(spec.settings)
    if others := [name for name in given if name not in hf_member.HONOURED]:
        log.warning("Hugging Face members do not follow -%s.", ", -".join(others))
    settings = DecodeSettings().updated({name: given[name] for name in given if name not in others})
    hf_member.check_settings(settings)
    return dataclasses.replace(spec, settings=settings, hf=hf_member.pinned(model))


def _check_checkpoints(spec: MemberSpec) -> None:
    first: Checkpoint | None = None
    for path in spec.checkpoints:
        checkpoint = open_checkpoint(path)
        first = first or checkpoint
        if checkpoint.options.get("model_task") == "lm" and (
            len(spec.checkpoints) > 1 or spec.runtime_ensemble
        ):
            raise InputError(f"{path}: is a language model, which only --post_ensemble can ensemble.")
        if spec.settings.host_options.get("report_align") and not _can_align(checkpoint):
            raise InputError(
                f"-report_align needs a Transformer that has its alignment_layer; {path} is none."
            )
        for part, label in (("tgt", "target"), ("src", "source"), ("src_feats", "feature")):
            if checkpoint.vocab.get(part) != first.vocab.get(part):
                raise InputError(
                    f"{path} and {first.path} have different {label} vocabularies, so they cannot search "
                    "together. Use --post_ensemble, whose members may differ."
                )
        copies = [bool(each.options.get("copy_attn")) for each in (checkpoint, first)]
        if copies[0] != copies[1] and not spec.runtime_ensemble:
            raise InputError(
                f"only one of {path} and {first.path} has copy attention, which the host's average cannot "
                "mix. Add --runtime_ensemble EnsSum or --post_ensemble."
            )


def _can_align(checkpoint: Checkpoint) -> bool:
    options = checkpoint.options
    layers = Structure.of(checkpoint).layers
    return (
        options.get("decoder_type") == "transformer"
        and -layers <= options.get("alignment_layer", -3) < layers
    )


def _checked_settings(settings: DecodeSettings) -> DecodeSettings:
    if not settings.host_options:
        return settings
    from onmt_postens.host.options import checked_options, host_namespace
    from onmt_postens.host.text import TextPipeline

    settings = dataclasses.replace(settings, host_options=checked_options(settings.host_options))
    TextPipeline(host_namespace(settings), None)  # finds a bad subword model or phrase table
    return settings


def _refuse_unhonoured(settings: DecodeSettings, selecting: bool, spec: MemberSpec) -> None:
    options = settings.host_options
    if selecting and (given := [name for name in SINGLE_SEARCH_OPTIONS if options.get(name)]):
        raise InputError(
            f"-{given[0]} describes one search, so --post_ensemble cannot honour it; see --details."
        )
    if options.get("avg_raw_probs") and (spec.runtime_ensemble or (selecting and len(spec.checkpoints) == 1)):
        raise InputError(
            "-avg_raw_probs is the host's own ensemble; leave it out, or leave out our ensemble flag."
        )
    idle = ["-precision int8 does nothing in OpenNMT-py 3.5.1"] if options.get("precision") == "int8" else []
    if settings.samples:
        beam_only = ("block_ngram_repeat", "coverage_penalty", "stepwise_penalty", "ratio")
        idle += [f"-{name} does nothing when sampling" for name in beam_only if name in options]
    for complaint in idle:
        if selecting or spec.runtime_ensemble:
            raise InputError(f"{complaint}; leave it out.")
        log.warning("%s.", complaint)
