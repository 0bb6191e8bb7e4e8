"""Turns the flags of `onmt_translate` into a plan, refusing by name those that do not go together."""

import argparse
import dataclasses
from collections.abc import Sequence

from onmt_postens.decoder.devices import parse_devices, require_device
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import UsageError
from onmt_postens.members.ctranslate2.folder import is_ctranslate2
from onmt_postens.members.hugging_face.spec import is_hugging_face
from onmt_postens.members.lineup import (
    checked,
    joint_member,
    most_candidates,
    separate_members,
    without_dropped,
)
from onmt_postens.members.spec import MemberSpec
from onmt_postens.runtime.call import RunSettings
from onmt_postens.runtime.plan import Plan, with_default_method
from onmt_postens.runtime.pool import Machine
from onmt_postens.runtime.store import CHUNK_LINES
from onmt_postens.selection.settings import selection_settings

#: The host sorts this many lines into batches. Doing the same makes its seeded runs draw its samples.
_HOST_BUCKET_LINES = 16384
_OUR_RUN_FLAGS = "post_ensemble runtime_ensemble workers devices ray candidates_dir encoding".split()
_POST_ENSEMBLE_FLAGS = "members details lm min_members pool_size stop_at_lead".split()


def plan_from(flags: argparse.Namespace, settings: DecodeSettings) -> Plan:
    if settings.host_options.get("gold_align") and not flags.tgt:
        raise UsageError("-gold_align needs -tgt.")
    if settings.speed == "fast" and settings.engine == "host":
        raise UsageError("--speed fast needs the engines that --engine host turns off.")
    if "lm" in flags.from_config and not _may_use_language_model(flags):
        flags.lm = None
    if not flags.post_ensemble:
        return Plan(_lone_member(flags, settings), None, _run_settings(flags, settings))
    # A bare --post_ensemble leaves the method to the other flags.
    method = None if flags.post_ensemble is True else flags.post_ensemble
    selection = with_default_method(selection_settings(vars(flags), method), flags.stop_at_lead)
    if flags.runtime_ensemble:
        raise UsageError(
            "give --post_ensemble or --runtime_ensemble, not both. "
            "--members can make a runtime ensemble a member."
        )
    if not flags.models and not flags.members:  # A server that only selects.
        devices = _run_settings(flags, settings).machine.devices
        require_device(devices[0])
        return Plan([], selection, RunSettings(Machine(devices)), flags.lm)
    members = separate_members(flags.models, settings, flags.members, flags.pool_size, flags.prompt)
    members = without_dropped(members, selection.dropped_members)
    _refuse_unhonoured(flags, settings, members)
    return Plan(members, selection, _run_settings(flags, settings), flags.lm)


def _may_use_language_model(flags: argparse.Namespace) -> bool:
    return bool(flags.post_ensemble and flags.selector) or str(flags.post_ensemble).lower() == "lmrank"


def _refuse_unhonoured(
    flags: argparse.Namespace, settings: DecodeSettings, members: Sequence[MemberSpec]
) -> None:
    if flags.tgt and not any(spec.settings.host_options.get("tgt_file_prefix") for spec in members):
        raise UsageError(
            "-tgt scores a reference under one model, so --post_ensemble cannot honour it. "
            "Use `onmt_postens score`, or add -tgt_file_prefix."
        )
    candidates = most_candidates(members)
    if candidates and settings.n_best > candidates:
        raise UsageError(
            f"-n_best {settings.n_best} asks for more than the {candidates} candidates of a line."
        )


def _lone_member(flags: argparse.Namespace, settings: DecodeSettings) -> list[MemberSpec]:
    given = [name for name in _POST_ENSEMBLE_FLAGS if getattr(flags, name)]
    weights = flags.weights if flags.runtime_ensemble else None
    given += [
        name for name in selection_settings(vars(flags)).demanded() if not (weights and name == "weights")
    ]
    if given:
        raise UsageError(f"--{given[0]} needs --post_ensemble.")
    if not flags.models:
        raise UsageError("-model is required: one or more checkpoints.")
    if (flags.tgt or flags.world_size > 1) and any(map(is_hugging_face, flags.models)):
        raise UsageError(
            f"-{'tgt' if flags.tgt else 'world_size'} is for checkpoints, not Hugging Face models."
        )
    if len(flags.models) == 1 and is_ctranslate2(flags.models[0]):
        _refuse_for_folder(flags, settings)
    elif flags.tgt:
        settings = dataclasses.replace(settings, engine="host")  # Only it scores a reference.
    member = joint_member(flags.models, settings, flags.runtime_ensemble, weights, flags.prompt)
    return checked([member], selecting=False)


def _refuse_for_folder(flags: argparse.Namespace, settings: DecodeSettings) -> None:
    folder = f"{flags.models[0]} is a CTranslate2 model"
    if flags.tgt and not settings.host_options.get("tgt_file_prefix"):
        raise UsageError(
            f"-tgt scores a reference under a checkpoint, but {folder}; or add -tgt_file_prefix."
        )
    if flags.world_size > 1:
        raise UsageError(f"-world_size splits a checkpoint over GPUs, but {folder}; see --devices.")


def _run_settings(flags: argparse.Namespace, settings: DecodeSettings) -> RunSettings:
    ours = [name for name in _OUR_RUN_FLAGS if getattr(flags, name)]
    if settings.speed != "exact":
        ours.append("speed")
    if flags.world_size > 1 and ours:
        raise UsageError(
            f"-world_size splits one model over GPUs and cannot be used with --{ours[0]}; see --devices."
        )
    gpus = flags.gpu_ranks or ([flags.gpu] if flags.gpu >= 0 else [])
    if gpus and flags.devices:
        raise UsageError("give -gpu (or -gpu_ranks) or --devices, not both.")
    devices = parse_devices(flags.devices or (gpus if ours else gpus[:1]))
    reports = _search_reports(flags, settings)
    if reports and ((flags.workers or len(devices)) > 1 or flags.candidates_dir or flags.ray):
        raise UsageError(f"-{reports[0]} needs one worker on one device, without --candidates_dir or --ray.")
    return RunSettings(
        Machine(devices, 1 if reports or not ours else flags.workers, flags.ray),
        candidates_dir=flags.candidates_dir,
        min_members=flags.min_members,
        stop_at_lead=flags.stop_at_lead,
        chunk_lines=_HOST_BUCKET_LINES if settings.samples and not ours else CHUNK_LINES,
    )


def _search_reports(flags: argparse.Namespace, settings: DecodeSettings) -> list[str]:
    """The flags that report on the search as it runs, so that it must run, and in this process."""
    options = settings.host_options
    reports = [name for name in ("verbose", "attn_debug", "align_debug") if options.get(name)]
    if flags.profile:
        reports.append("profile")
    if flags.tgt and not flags.post_ensemble and not options.get("tgt_file_prefix"):
        reports.append("tgt")
    return reports
