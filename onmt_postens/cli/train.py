"""`onmt_postens train`: train a family of models from one config."""

import argparse
from pathlib import Path
from typing import NoReturn

from onmt_postens.cli.flags import add_flag
from onmt_postens.cli.training_flags import add_training_flags, machine_from
from onmt_postens.errors import UsageError
from onmt_postens.files.tables import Column, Table, render
from onmt_postens.training.families import FAMILIES, plan_family
from onmt_postens.training.recipe import read_recipe
from onmt_postens.training.records import describe_space, require_space
from onmt_postens.training.runs import Training, best_model


class _Parser(argparse.ArgumentParser):
    """Not `flags.Parser`: here `-config` is the trainer's config, and holds none of our flags."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def run(argv: list[str]) -> None:
    parser = _Parser(
        prog="onmt_postens train",
        description="Train a family of models through OpenNMT-py's trainer. Run it again to resume.",
        allow_abbrev=False,
    )
    add_flag(parser, "config", type=Path, required=True, metavar="YAML", help="a config for onmt_train")
    add_flag(
        parser, "family", type=str.capitalize, choices=FAMILIES, default="Random", help="default: Random"
    )
    add_flag(
        parser, "data", type=Path, metavar="DIR", help="look for the config's corpora and vocabularies here"
    )
    add_training_flags(parser)
    arguments = parser.parse_args(argv)

    recipe = read_recipe(arguments.config, arguments.data, arguments.epochs)
    machine = recipe.on_machine(machine_from(arguments))
    members = plan_family(arguments.family, recipe, arguments.members)
    training = Training(arguments.out, members)
    needed = training.disk_needed(machine)
    if arguments.dry_run:
        print(*training.describe(machine), describe_space(arguments.out, needed), sep="\n")
    require_space(arguments.out, needed)
    if arguments.dry_run:
        return
    training.finish(machine)
    models = training.publish(arguments.family, members)
    columns = [Column("name", "Member"), Column("accuracy", "Accuracy", ".2f"), Column("path", "Checkpoint")]
    rows = [{"name": model.name, "accuracy": model.accuracy, "path": str(model.path)} for model in models]
    note = f"Word accuracy on the validation set, in percent. Single is {best_model(models).name}."
    print(render(Table(columns, rows, [note])), end="")
