"""The command behind scripts/gpu_check.sh."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from onmt_postens.cli.device_flag import one_device
from onmt_postens.cli.flags import Parser, add_flag, positive_int
from onmt_postens.errors import MemberError, PostEnsembleError
from onmt_postens.files.tables import render
from onmt_postens.installation import require_decoder
from onmt_postens.training.presets import find_preset
from tests.gpu.check import check_device

PROJECT = Path(__file__).resolve().parents[2]


def run(argv: Sequence[str]) -> None:
    parser = Parser(
        "scripts/gpu_check.sh", "Train, decode and time on a GPU, against the CPU and the stock command."
    )
    add_flag(parser, "device", default="0", help="a GPU's number (default: 0); cpu only rehearses the check")
    add_flag(parser, "preset", default="gigaword", help="the model to train (default: gigaword)")
    add_flag(parser, "steps", type=positive_int, default=300, metavar="N", help="of training (default: 300)")
    t5 = PROJECT / "tests/compatibility/eac4b42/models/t5"
    add_flag(parser, "t5", type=Path, default=t5, metavar="DIR", help="a T5 to try in PostSent")
    add_flag(
        parser, "configs", type=Path, default=PROJECT / "configs", metavar="DIR", help="holds the presets"
    )
    flags = parser.parse_args(argv)
    require_decoder("the check", "torch")
    preset, device = find_preset(flags.configs, flags.preset), one_device(flags.device)
    report = check_device(device, preset, flags.steps, flags.t5)
    print(report.device, *map(render, report.tables), sep="\n\n")
    if report.failed:
        raise MemberError(f"{report.failed} cases failed on {device}; {report.log_file} has the details")
    print(
        "Rehearsed on the CPU: no GPU was checked." if device == "cpu" else f"{device} agrees with the CPU."
    )


if __name__ == "__main__":
    for log in map(logging.getLogger, ("onmt_postens", "tests.gpu")):
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
    try:
        run(sys.argv[1:])
    except PostEnsembleError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
