"""`onmt_postens train`: train a family of models, from two text files or from a config."""

import argparse
import logging
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from onmt_postens.cli.flags import add_flag, positive_int
from onmt_postens.cli.progress import resumable
from onmt_postens.cli.training_flags import (
    RAW_TEXT_FLAGS,
    add_raw_text_flags,
    add_training_flags,
    machine_from,
    validation_pairs,
)
from onmt_postens.errors import UsageError
from onmt_postens.files.tables import Column, Table, render
from onmt_postens.runtime.call import RunSettings
from onmt_postens.runtime.pool import Machine
from onmt_postens.selection.methods import DEFAULT_METHOD
from onmt_postens.training.families import FAMILIES, plan_family
from onmt_postens.training.held_out import held_out_answers, held_out_table, write_details
from onmt_postens.training.pairs import read_pairs, split_pairs
from onmt_postens.training.raw_corpus import (
    DATA_FOLDER,
    prepare_raw_corpus,
    prepared_from,
    refuse_foreign_files,
)
from onmt_postens.training.raw_training import RawRecipe, copy_subword_model
from onmt_postens.training.recipe import read_recipe
from onmt_postens.training.records import describe_space, require_space
from onmt_postens.training.runs import Model, Training, best_model

#: `learn` refuses the fewest lines, and seldom finds a clear gain on fewer than these.
_LINES_FOR_A_SELECTOR = 100

log = logging.getLogger(__name__)


class _Parser(argparse.ArgumentParser):
    """Not `flags.Parser`: here `-config` is the trainer's config, and holds none of our flags."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def run(argv: list[str]) -> None:
    parser = _parser()
    arguments = parser.parse_args(argv)
    kept = None if arguments.dry_run else f"the finished epochs in {arguments.out}"
    if arguments.config:
        if given := [
            name for name in ("src", "tgt", "encoding", "seed", *RAW_TEXT_FLAGS) if getattr(arguments, name)
        ]:
            parser.error(f"--{given[0]} is for training from two text files; leave out either it or -config")
        with resumable(kept):
            _from_config(arguments)
    elif not (arguments.src and arguments.tgt):
        parser.error("give --src and --tgt, two text files whose lines pair up; or a -config")
    elif arguments.data:
        parser.error("--data goes with -config; leave it out")
    else:
        # A dry run prepares the text elsewhere, since it must leave --out as it is.
        with resumable(kept), tempfile.TemporaryDirectory() as scratch:
            _from_text(arguments, Path(scratch) if arguments.dry_run else arguments.out / DATA_FOLDER)


def _from_config(arguments: argparse.Namespace) -> None:
    recipe = read_recipe(arguments.config, arguments.data, arguments.epochs)
    machine = recipe.on_machine(machine_from(arguments))
    members = plan_family(arguments.family, recipe, arguments.members)
    training = Training(arguments.out, members)
    if not _go_ahead(arguments, training, machine):
        return
    training.finish(machine)
    models = training.publish(arguments.family, members)
    columns = [Column("name", "Member"), Column("accuracy", "Accuracy", ".2f"), Column("path", "Checkpoint")]
    rows = [{"name": model.name, "accuracy": model.accuracy, "path": str(model.path)} for model in models]
    note = f"Word accuracy on the validation set, in percent. Single is {best_model(models).name}, the best."
    print(render(Table(columns, rows, [note])), end="")


def _from_text(arguments: argparse.Namespace, data_folder: Path) -> None:
    out, machine = arguments.out, machine_from(arguments)
    refuse_foreign_files(out, arguments.family)
    pairs = read_pairs(arguments.src, arguments.tgt, arguments.encoding)
    split = split_pairs(pairs, validation_pairs(arguments))
    corpus = prepared_from(split, out / DATA_FOLDER) or prepare_raw_corpus(split, data_folder)
    recipe = RawRecipe.fitted(corpus, machine, arguments.preset, arguments.epochs)
    members = plan_family(arguments.family, recipe.recipe(arguments.seed or 1), arguments.members)
    training = Training(out, members)
    for line in recipe.describe(len(training.pending)):
        log.info("%s", line)
    if not _go_ahead(arguments, training, recipe.machine):
        return
    training.finish(recipe.machine)
    models = training.publish(arguments.family, members)
    folder = out / arguments.family
    copy_subword_model(corpus.subword_model, folder)

    log.info("decoding the %s validation lines", f"{len(split.valid):,}")
    paths = [model.path for model in models]
    answers = held_out_answers(paths, split.valid, RunSettings(recipe.machine, out / "candidates"))
    write_details(folder / "valid.jsonl", answers)
    ensemble = {DEFAULT_METHOD: answers} if len(models) > 1 else {}
    table = held_out_table(answers, ensemble, split.valid, arguments.metric or "chrf", every_member=True)
    print(render(table), *_next_commands(models, corpus.folder, len(split.valid)), sep="\n")


def _go_ahead(arguments: argparse.Namespace, training: Training, machine: Machine) -> bool:
    """False for a dry run, which gets the plan instead."""
    needed = training.disk_needed(machine)
    if arguments.dry_run:
        print(*training.describe(machine), describe_space(arguments.out, needed), sep="\n")
    require_space(arguments.out, needed)
    return not arguments.dry_run


def _next_commands(models: Sequence[Model], data: Path, valid_lines: int) -> list[str]:
    folder, paths = models[0].path.parent, [model.path for model in models]
    # An earlier command may have trained more members than this one asked for.
    are_all = len(paths) > 1 and set(folder.glob("*.pt")) == set(paths)
    listed = f"{shlex.quote(str(folder))}/*.pt" if are_all else shlex.join(map(str, paths))
    translate = f"  onmt_translate -model {listed} -src input.txt -output best.txt"
    if len(models) == 1:
        return ["Next, with raw text in input.txt:", translate]
    learn = [folder / "valid.jsonl", "--src", data / "valid.src", "--ref", data / "valid.tgt"]
    ensemble = ["Next, with raw text in input.txt:", f"{translate} --post_ensemble"]
    if valid_lines < _LINES_FOR_A_SELECTOR:
        return ensemble
    return [
        *ensemble,
        "To try for a larger gain, learn a selector, and add --selector selector.json to that command:",
        f"  onmt_postens learn {shlex.join(map(str, learn))} --output selector.json",
    ]


def _parser() -> _Parser:
    parser = _Parser(
        prog="onmt_postens train",
        description="Train the members of an ensemble with OpenNMT-py's trainer. Run it again to resume.",
        allow_abbrev=False,
    )
    group = parser.add_argument_group("from two files of raw text")
    add_flag(group, "src", metavar="FILE", help="the inputs, one a line")
    add_flag(group, "tgt", metavar="FILE", help="the output that each should have")
    add_flag(group, "encoding", help="the files' encoding, if it is neither UTF-8 nor UTF-16")
    add_raw_text_flags(group)
    add_flag(
        group,
        "seed",
        type=positive_int,
        metavar="N",
        help="the first member's; the others count on (default: 1)",
    )
    group = parser.add_argument_group("or from a config")
    add_flag(group, "config", type=Path, metavar="YAML", help="a config for onmt_train")
    add_flag(
        group, "data", type=Path, metavar="DIR", help="look for the config's corpora and vocabularies here"
    )
    add_flag(
        parser, "family", type=str.capitalize, choices=FAMILIES, default="Random", help="default: Random"
    )
    add_training_flags(parser)
    return parser
