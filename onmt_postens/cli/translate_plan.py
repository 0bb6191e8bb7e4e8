"""Turns the flags of `onmt_translate` into members and a run, refusing by name what cannot be honoured."""

import argparse
import dataclasses
from collections.abc import Sequence

from onmt_postens.cli.flags import UsageError
from onmt_postens.cli.selection_flags import selector_options
from onmt_postens.members.checking import checked, checkpoint_members, joint_member
from onmt_postens.members.choosing import Chooser
from onmt_postens.members.members_file import read_members
from onmt_postens.runtime.resources import parse_devices
from onmt_postens.runtime.runner import RunSettings
from onmt_postens.runtime.spool import CHUNK_LINES
from onmt_postens.search.member import MemberSpec
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.selection.methods import canonical_method

#: The host sorts this many lines into batches. Doing the same makes a seeded run draw its samples.
_HOST_BUCKET_LINES = 16384
_OUR_RUN_FLAGS = "post_ensemble runtime_ensemble workers devices ray candidates_dir encoding".split()


def plan(flags: argparse.Namespace, settings: DecodeSettings) -> tuple[list[MemberSpec], RunSettings]:
    options = settings.host_options
    if options.get("gold_align") and not flags.tgt:
        raise UsageError("-gold_align needs -tgt.")
    if settings.speed == "fast" and settings.engine == "host":
        raise UsageError("--speed fast belongs to the LSTM decoder, which --engine host turns off.")
    specs = (
        _post_ensemble_members(flags, settings) if flags.post_ensemble else [_lone_member(flags, settings)]
    )
    return checked(specs, selecting=bool(flags.post_ensemble)), _run_settings(flags, settings)


def build_chooser(flags: argparse.Namespace, specs: Sequence[MemberSpec], run: RunSettings) -> Chooser | None:
    """None without --post_ensemble."""
    if not flags.post_ensemble:
        return None
    return Chooser(flags.post_ensemble, specs, flags.lm, run.devices[0], **selector_options(flags))


def _post_ensemble_members(flags: argparse.Namespace, settings: DecodeSettings) -> list[MemberSpec]:
    canonical_method(flags.post_ensemble)
    if flags.runtime_ensemble:
        raise UsageError(
            "give --post_ensemble or --runtime_ensemble, not both. "
            "--members can make a runtime ensemble a member."
        )
    # -n_best counts selected lines here. Passed on, it would change when each member's search stops.
    own = dataclasses.replace(settings, n_best=flags.pool_size or 1)
    specs = checkpoint_members(flags.models, own) + (
        read_members(flags.members, own) if flags.members else []
    )
    if flags.tgt and not any(spec.settings.host_options.get("tgt_file_prefix") for spec in specs):
        raise UsageError(
            "-tgt scores a reference under one model, so --post_ensemble cannot honour it. "
            "Use `onmt_postens score`, or add -tgt_file_prefix."
        )
    if settings.n_best > (candidates := len(specs) * own.n_best):
        raise UsageError(
            f"-n_best {settings.n_best} asks for more than the {candidates} candidates of a line."
        )
    return specs


def _lone_member(flags: argparse.Namespace, settings: DecodeSettings) -> MemberSpec:
    given = [
        name for name in ("members", "details", "lm", "min_members", "pool_size") if getattr(flags, name)
    ]
    if given := given + list(selector_options(flags)):
        raise UsageError(f"--{given[0]} needs --post_ensemble.")
    if flags.tgt:
        settings = dataclasses.replace(settings, engine="host")  # only it scores a reference
    return joint_member(flags.models, settings, flags.runtime_ensemble)


def _run_settings(flags: argparse.Namespace, settings: DecodeSettings) -> RunSettings:
    ours = [name for name in _OUR_RUN_FLAGS if getattr(flags, name)] + ["speed"] * (settings.speed != "exact")
    if flags.world_size > 1 and ours:
        raise UsageError(
            f"-world_size splits one model over GPUs and cannot be used with --{ours[0]}; see --devices."
        )
    gpus = flags.gpu_ranks or ([flags.gpu] if flags.gpu >= 0 else [])
    if gpus and flags.devices:
        raise UsageError("give -gpu (or -gpu_ranks) or --devices, not both.")
    devices = parse_devices(flags.devices or (gpus if ours else gpus[:1]))

    # These report on the search as it runs, so it must run, and in this process.
    reports = [name for name in ("verbose", "attn_debug", "align_debug") if settings.host_options.get(name)]
    reports += ["profile"] * flags.profile
    reports += ["tgt"] * bool(
        flags.tgt and not flags.post_ensemble and not settings.host_options.get("tgt_file_prefix")
    )
    if reports and ((flags.workers or len(devices)) > 1 or flags.candidates_dir or flags.ray):
        raise UsageError(f"-{reports[0]} needs one worker on one device, without --candidates_dir or --ray.")
    return RunSettings(
        workers=1 if reports or not ours else flags.workers,
        devices=devices,
        candidates_dir=flags.candidates_dir,
        min_members=flags.min_members,
        ray=flags.ray,
        chunk_lines=_HOST_BUCKET_LINES if settings.samples and not ours else CHUNK_LINES,
    )
