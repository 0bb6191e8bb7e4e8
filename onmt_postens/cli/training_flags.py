"""The flags that every command that trains has."""

import argparse
from pathlib import Path

from onmt_postens.cli.flags import add_flag, positive_int
from onmt_postens.runtime.jobs import Machine
from onmt_postens.runtime.resources import parse_devices
from onmt_postens.training.recipe import Recipe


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


def machine_from(arguments: argparse.Namespace, recipe: Recipe) -> Machine:
    default = ["cuda:0" if recipe.options.get("gpu_ranks") else "cpu"]
    return Machine(parse_devices(arguments.devices or default), arguments.workers, arguments.ray)
