"""Which engine runs a checkpoint, and why. Imports no torch."""

import platform
from collections.abc import Sequence
from typing import Literal, NamedTuple

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.decoder.settings import SAMPLING_OPTIONS, DecodeSettings
from onmt_postens.decoder.structure import is_transformer, search_obstacle, structure_of, suits_int8
from onmt_postens.decoder.transformer_structure import TransformerStructure
from onmt_postens.members.ctranslate2.search import first_mismatch


class EngineChoice(NamedTuple):
    engine: Literal["host", "decoder", "ctranslate2"]
    #: For the log.
    description: str


def choose_engine(checkpoints: Sequence[Checkpoint], settings: DecodeSettings, device: str) -> EngineChoice:
    if reason := _why_host(checkpoints, settings):
        return EngineChoice("host", f"the patched translator ({reason})")
    kinds = " and ".join(dict.fromkeys(structure_of(each).NAME for each in checkpoints))
    decoder = f"the {kinds} decoder, {settings.speed}"
    if len(checkpoints) > 1 or settings.samples or not is_transformer(checkpoints[0]):
        return EngineChoice("decoder", decoder)
    structure = TransformerStructure.of(checkpoints[0])
    if structure.adds_positions and structure.relative_positions:
        return EngineChoice(
            "decoder", f"{decoder} (CTranslate2 takes absolute or relative positions, not both)"
        )
    if settings.speed == "exact":
        if mismatch := first_mismatch(settings):
            return EngineChoice("decoder", f"{decoder} (CTranslate2's search would differ under {mismatch})")
        return EngineChoice("ctranslate2", "CTranslate2, exact (float32)")
    has_our_int8 = device == "cpu" and platform.machine() == "x86_64" and suits_int8(checkpoints[0])
    if has_our_int8 and settings.engine == "auto":
        return EngineChoice("decoder", f"{decoder} (on x86 it is ahead of CTranslate2)")
    return EngineChoice("ctranslate2", "CTranslate2, fast (int8)")


def _why_host(checkpoints: Sequence[Checkpoint], settings: DecodeSettings) -> str | None:
    if settings.engine == "host":
        return "--engine host"
    if obstacle := search_obstacle(checkpoints, settings):
        return obstacle
    if rare := settings.host_options.keys() - SAMPLING_OPTIONS:
        from onmt_postens.host.options import text_options

        if others := sorted(rare - text_options()):
            return f"-{others[0]}"
    return None
