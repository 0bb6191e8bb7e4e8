"""`-world_size`, which splits one model over several GPUs, is left to the host and so is not mended."""

import argparse
import os
import shutil
import tempfile
from unittest import mock

from onmt.bin.translate import translate

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.decoder.devices import require_device
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes
from onmt_postens.host.options import HOST_BATCH_SIZE


def translate_with_host(flags: argparse.Namespace, settings: DecodeSettings) -> None:
    """Our reader has found nothing in a 3.x checkpoint that the host's loader would run."""
    for checkpoint in map(open_checkpoint, flags.models):
        if checkpoint.is_converted:
            raise InputError(
                f"{checkpoint.path}: comes from {checkpoint.release}, which -world_size cannot read. "
                "Give it what `onmt_postens convert` writes."
            )
    if len(flags.gpu_ranks) != flags.world_size:
        raise InputError(f"-world_size {flags.world_size} needs as many -gpu_ranks.")
    require_device(f"cuda:{flags.world_size - 1}")
    with atomic_bytes(flags.output) as output, tempfile.TemporaryDirectory() as folder:
        scratch = os.path.join(folder, "output")
        changes = {"output": scratch, "batch_size": flags.batch_size or HOST_BATCH_SIZE}
        changes |= {"replace_unk": settings.replace_unk, **settings.host_options}
        # From torch 2.6 the host's processes could not read a checkpoint's options without this.
        with mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"):
            translate(argparse.Namespace(**vars(flags) | changes))
        with open(scratch, "rb") as written:
            shutil.copyfileobj(written, output)
