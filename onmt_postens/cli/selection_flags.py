"""What the commands that select need of the selection flags, beyond their values."""

import argparse
import os

from onmt_postens.cli.device_flag import one_device
from onmt_postens.options import Given
from onmt_postens.selection.kernels.utilities import as_several
from onmt_postens.selection.settings import CODE, OPTIONS


def given_options(flags: argparse.Namespace) -> Given:
    """The flags' values, with a --device that this machine has."""
    given = vars(flags)
    if given.get("device") is None:
        return given
    return given | {"device": one_device(flags.device)}


def selector_files(flags: argparse.Namespace) -> list[str]:
    """The files that those flags name, which no output may overwrite."""
    files = []
    for name, option in OPTIONS.items():
        for value in as_several(getattr(flags, name, None)):
            if option.metavar in ("PATH", "FILE"):
                files.append(value)
            elif option.metavar == CODE:  # A function's file, or a scorer's argument.
                files += filter(os.path.isfile, (value.rpartition(":")[0], value.partition("=")[2]))
    return files
