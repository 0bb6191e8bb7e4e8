"""`onmt_postens paper`: the steps behind the scripts that reproduce the paper."""

import argparse
import logging
from pathlib import Path

from onmt_postens.cli.flags import Parser, add_flag, positive_int
from onmt_postens.cli.progress import decoding_progress, resumable
from onmt_postens.cli.training_flags import add_training_flags, machine_from
from onmt_postens.errors import UsageError
from onmt_postens.files.tables import render
from onmt_postens.paper import steps
from onmt_postens.paper.study import StudySettings
from onmt_postens.training.corpus import prepare_corpus
from onmt_postens.training.synthetic import write_synthetic_corpus

log = logging.getLogger(__name__)


def synthesize(parser: Parser, argv: list[str]) -> None:
    _add_out(parser)
    out = parser.parse_args(argv).out
    write_synthetic_corpus(out)
    log.info("wrote a synthetic corpus to %s", out)


def prepare(parser: Parser, argv: list[str]) -> None:
    add_flag(parser, "data", type=Path, required=True, help="summary.tar.gz, or its unpacked folder")
    _add_out(parser)
    arguments = parser.parse_args(argv)
    corpus = prepare_corpus(arguments.data, arguments.out)
    print(f"{corpus.folder}: {corpus.describe()}")


def table1(parser: Parser, argv: list[str]) -> None:
    flags = _parse_study(parser, argv, takes_models=True)
    _carry_out(steps.table1(flags.draws), flags)


def table2(parser: Parser, argv: list[str]) -> None:
    flags = _parse_study(parser, argv, takes_models=False)
    _carry_out(steps.table2(flags.draws), flags)


def figures(parser: Parser, argv: list[str]) -> None:
    add_flag(parser, "line", type=positive_int, metavar="N", help="of Figure 2 (default: the most varied)")
    limit = "the most models in EnsSum and EnsMul, which hold them all in memory (default: 16)"
    add_flag(parser, "runtime_limit", type=positive_int, default=16, metavar="N", help=limit)
    flags = _parse_study(parser, argv, takes_models=True)
    _carry_out(steps.figures(flags.draws, flags.line, flags.runtime_limit), flags)


STEPS = {
    "synthesize": (synthesize, "write a synthetic corpus in the Gigaword archive's layout"),
    "prepare": (prepare, "check and shuffle the corpus, and build its vocabularies"),
    "table1": (table1, "compare all the methods on one family of models"),
    "table2": (table2, "compare all the methods on the four families"),
    "figures": (figures, "draw Figures 2 and 3, and check section 4.3"),
}


def run(argv: list[str]) -> None:
    if not argv or argv[0] in ("-h", "--help", "-help"):
        print("usage: onmt_postens paper STEP [--help] ...\n")
        print("\n".join(f"  {name:<12}{summary}" for name, (_, summary) in STEPS.items()))
    elif argv[0] in STEPS:
        step, summary = STEPS[argv[0]]
        step(Parser(f"onmt_postens paper {argv[0]}", f"{summary[0].upper()}{summary[1:]}."), argv[1:])
    else:
        raise UsageError(f"unknown step {argv[0]!r}; the steps are {', '.join(STEPS)}")


def _carry_out(step: steps.Step, flags: argparse.Namespace) -> None:
    settings = StudySettings(
        data=flags.data,
        out=flags.out,
        configs=flags.configs,
        machine=machine_from(flags),
        preset=flags.preset,
        models=flags.models or (),
        embeddings=flags.embeddings,
        members=flags.members,
        epochs=flags.epochs,
    )
    experiment = steps.Experiment(step, settings, flags.dry_run)
    (print if flags.dry_run else log.info)("\n".join(experiment.plan))
    experiment.require_space()
    if not flags.dry_run:
        with resumable(f"the finished epochs and chunks in {flags.out}"):
            tables = experiment.run(decoding_progress)
        print("\n".join(map(render, tables)), end="")


def _parse_study(parser: Parser, argv: list[str], *, takes_models: bool) -> argparse.Namespace:
    add_flag(
        parser, "data", type=Path, required=True, help="summary.tar.gz, its folder, or a prepared folder"
    )
    parser.set_defaults(models=None)
    if takes_models:
        given = "checkpoints, or folders of them, in place of the Random family"
        add_flag(parser, "models", type=Path, nargs="+", metavar="PATH", help=given)
    add_flag(parser, "embeddings", metavar="PATH", help="for the E methods (default: the first model's own)")
    add_flag(parser, "preset", help="gigaword, small, demo or a folder (default: by the corpus's size)")
    add_flag(parser, "draws", type=positive_int, default=10, metavar="N", help="of members (default: 10)")
    add_training_flags(parser)
    where = "the folder of presets (default: configs; the scripts give the checkout's)"
    add_flag(parser, "configs", type=Path, default=Path("configs"), metavar="DIR", help=where)
    flags = parser.parse_args(argv)
    if flags.models and flags.members:
        raise UsageError("--members counts models to train, so it cannot go with --models; leave one out")
    return flags


def _add_out(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "out", type=Path, required=True, metavar="DIR", help="the folder to write")
