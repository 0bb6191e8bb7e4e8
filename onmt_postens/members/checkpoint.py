"""Chooses between our LSTM decoder and the patched translator, and says which runs."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.lstm.shortlist import COMMON_WORDS
from onmt_postens.lstm.structure import obstacle
from onmt_postens.runtime.resources import require_device
from onmt_postens.search.member import Member, MemberSpec

log = logging.getLogger(__name__)


def build_checkpoint_member(spec: MemberSpec, device: str) -> Member:
    require_device(device)
    if why_patched_translator(spec):
        from onmt_postens.host.member import HostMember

        return HostMember(spec, device)
    from onmt_postens.lstm.member import LstmMember, PlainText

    if not spec.settings.host_options:
        return LstmMember(spec, device, PlainText())
    from onmt_postens.host.options import host_namespace
    from onmt_postens.host.text import TextPipeline

    return LstmMember(spec, device, TextPipeline(host_namespace(spec.settings), None))


def why_patched_translator(spec: MemberSpec) -> str | None:
    """What the LSTM decoder could not do for this member; None where it can run."""
    settings = spec.settings
    if settings.engine == "host":
        return "--engine host"
    if settings.n_best > settings.beam_size:
        return "-n_best above -beam_size"
    for path in spec.checkpoints:
        checkpoint = open_checkpoint(path)
        if found := obstacle(checkpoint):
            return found
        # The first step must fill the beam without the end mark and the unknown word.
        if settings.beam_size + 2 > min(len(set(checkpoint.vocab["tgt"])), COMMON_WORDS):
            return f"-beam_size {settings.beam_size}"
    if settings.host_options:
        from onmt_postens.host.options import text_options

        if others := sorted(settings.host_options.keys() - text_options()):
            return f"-{others[0]}"
    return None


def log_engines(specs: Sequence[MemberSpec]) -> None:
    """One line for each decoder that these members' checkpoints use."""
    groups = defaultdict(list)
    for spec in specs:
        if spec.checkpoints:
            groups[why_patched_translator(spec), spec.settings.speed].append(spec.name)
    for (reason, speed), names in groups.items():
        who = ", ".join(names) if len(names) <= 4 else f"{names[0]} and {len(names) - 1} more"
        if not reason:
            log.info("%s: the LSTM decoder, %s", who, speed)
        elif speed == "exact":
            log.info("%s: the patched translator (%s)", who, reason)
        else:
            log.warning("%s: the patched translator (%s), which --speed fast does not speed up.", who, reason)
