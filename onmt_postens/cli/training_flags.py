"""The flags that every command that trains has."""

import argparse
from pathlib import Path

from onmt_postens.cli.flags import add_flag, positive_int
from onmt_postens.decoder.devices import parse_devices
from onmt_postens.errors import UsageError
from onmt_postens.runtime.pool import Machine
from onmt_postens.scorers.registry import SCORERS
from onmt_postens.training.designs import DESIGNS
from onmt_postens.training.pairs import Pair, read_pairs

RAW_TEXT_FLAGS = ("valid_src", "valid_tgt", "preset", "metric")


def add_training_flags(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "out", type=Path, required=True, metavar="DIR", help="give the same folder to resume")
    add_flag(parser, "members", type=positive_int, metavar="N", help="models in a family (default: 10)")
    add_flag(
        parser,
        "epochs",
        type=positive_int,
        metavar="N",
        help="passes over the corpus (default: what suits it; for a config, one for each checkpoint)",
    )
    add_flag(
        parser,
        "devices",
        nargs="+",
        metavar="DEVICE",
        help="cpu, or GPUs by number (default: GPU 0 if there is one; for a config, if it has gpu_ranks)",
    )
    add_flag(
        parser,
        "workers",
        type=positive_int,
        metavar="N",
        help="models at once (default: one a GPU, or one a core)",
    )
    add_flag(parser, "ray", metavar="ADDRESS", help="run on this Ray cluster")
    add_flag(parser, "dry_run", action="store_true", help="print the plan and the disk it needs, and stop")


def add_raw_text_flags(parser: "argparse._ActionsContainer") -> None:
    add_flag(
        parser, "valid_src", metavar="FILE", help="validation inputs (default: up to 1,000 are held out)"
    )
    add_flag(parser, "valid_tgt", metavar="FILE", help="their right outputs")
    add_flag(
        parser, "preset", choices=DESIGNS, help="the model (default: what suits the text and the device)"
    )
    add_flag(
        parser, "metric", type=str.lower, choices=SCORERS, help="leads the closing table (default: chrf)"
    )


def validation_pairs(arguments: argparse.Namespace) -> list[Pair] | None:
    if bool(arguments.valid_src) != bool(arguments.valid_tgt):
        raise UsageError("give both --valid_src and --valid_tgt, or neither")
    if not arguments.valid_src:
        return None
    return read_pairs(arguments.valid_src, arguments.valid_tgt, arguments.encoding)


def machine_from(arguments: argparse.Namespace) -> Machine:
    """Without --devices it has none, and `Recipe.on_machine` takes the config's."""
    devices = parse_devices(arguments.devices) if arguments.devices else ()
    return Machine(devices, arguments.workers, arguments.ray)
