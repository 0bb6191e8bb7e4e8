"""The flags that every command that trains has."""

import argparse
from pathlib import Path

from onmt_postens.cli.flags import add_flag, positive_int
from onmt_postens.runtime.pool import Machine
from onmt_postens.search.devices import parse_devices


def add_training_flags(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "out", type=Path, required=True, metavar="DIR", help="give the same folder to resume")
    add_flag(parser, "members", type=positive_int, metavar="N", help="models in a family (default: 10)")
    add_flag(
        parser,
        "epochs",
        type=positive_int,
        metavar="N",
        help="stretch the config's schedule over N epochs (default: train_steps / save_checkpoint_steps)",
    )
    add_flag(
        parser,
        "devices",
        nargs="+",
        metavar="DEVICE",
        help="cpu, or GPUs by number (default: GPU 0 if the config has gpu_ranks, else cpu)",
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


def machine_from(arguments: argparse.Namespace) -> Machine:
    """Without --devices it has none, and `Recipe.on_machine` takes the config's."""
    devices = parse_devices(arguments.devices) if arguments.devices else ()
    return Machine(devices, arguments.workers, arguments.ray)
