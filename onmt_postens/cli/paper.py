"""`onmt_postens paper`: the steps behind the scripts that reproduce the paper."""

import argparse
import logging
import tempfile
from pathlib import Path

from onmt_postens.cli.flags import Parser, UsageError, add_flag, positive_int
from onmt_postens.cli.paper_results import add_configs_flag, figures, table1, table2
from onmt_postens.errors import MemberError
from onmt_postens.files.tables import render
from onmt_postens.paper.gpu_check import check_device
from onmt_postens.runtime.resources import parse_devices, require_device
from onmt_postens.training.corpus import prepare_corpus
from onmt_postens.training.presets import find_preset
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


def gpu_check(parser: Parser, argv: list[str]) -> None:
    add_flag(parser, "device", default="0", help="a GPU's number (default: 0); cpu only rehearses the check")
    add_flag(parser, "preset", default="gigaword", help="the model to train (default: gigaword)")
    add_flag(parser, "steps", type=positive_int, default=300, metavar="N", help="of training (default: 300)")
    add_configs_flag(parser)
    arguments = parser.parse_args(argv)
    device, *others = parse_devices([arguments.device])
    if others:
        raise UsageError(f"--device: found {arguments.device}; give one GPU, and run again for the next")
    preset = find_preset(arguments.configs, arguments.preset)
    require_device(device)
    with tempfile.TemporaryDirectory(prefix="gpu_check-") as folder:
        table = check_device(device, preset, arguments.steps, Path(folder))
    print(render(table), end="")
    if failed := sum(not row["passed"] for row in table.rows):
        raise MemberError(f"{failed} rows differ from the CPU's; do not trust those decoders on {device}")
    print(
        "Rehearsed on the CPU: no GPU was checked." if device == "cpu" else f"{device} agrees with the CPU."
    )


STEPS = {
    "synthesize": (synthesize, "write a synthetic corpus in the Gigaword archive's layout"),
    "prepare": (prepare, "check and shuffle the corpus, and build its vocabularies"),
    "table1": (table1, "compare all the methods on one family of models"),
    "table2": (table2, "compare all the methods on the four families"),
    "figures": (figures, "draw Figures 2 and 3, and check section 4.3"),
    "gpu_check": (gpu_check, "train and decode on a GPU, and compare with the CPU"),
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


def _add_out(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "out", type=Path, required=True, metavar="DIR", help="the folder to write")
