"""`onmt_postens convert`: an older checkpoint, or an Eole folder, for the host's own tools."""

import logging

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.cli.flags import Parser, add_flag
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes, refuse_overwrite
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.members.ctranslate2.folder import is_ctranslate2

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    if is_ctranslate2(options.model):
        raise InputError(
            f"{options.model}: a CTranslate2 model cannot be converted back. "
            "Our onmt_translate takes it as it is."
        )
    checkpoint = open_checkpoint(options.model)
    refuse_overwrite([options.output], [*checkpoint.files, options.config])
    refuse_replacing({"--output": (options.output, Kind.CHECKPOINT)}, argv, [options.model])
    with atomic_bytes(options.output) as output:
        from onmt_postens.host.converting import write_for_host

        write_for_host(checkpoint, output)
    log.info("%s: converted from %s", options.output, checkpoint.release)


def _parser() -> Parser:
    parser = Parser(
        "onmt_postens convert",
        "Write a checkpoint that OpenNMT-py 3.5.1's own tools read. Our commands need no conversion.",
    )
    parser.add_argument("model", metavar="MODEL", help="a checkpoint of any release, or an Eole folder")
    add_flag(parser, "output", required=True, metavar="FILE", help="where to write the new checkpoint")
    return parser
