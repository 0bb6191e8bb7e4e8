"""The errors for a file that is no usable checkpoint."""

import pickle
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from onmt_postens.errors import InputError


def not_a_checkpoint(path: str, found: str) -> InputError:
    return InputError(
        f"{path}: not an OpenNMT-py checkpoint (found {found}). Give a .pt file from onmt_train."
    )


def would_call(path: str, name: str) -> InputError:
    return InputError(
        f"{path}: refused, because loading it would call {name}. "
        "A checkpoint from onmt_train holds only weights, words and options."
    )


@contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    """Whatever goes wrong while a file's structure is read is called damage."""
    try:
        yield
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        pickle.UnpicklingError,
        ArithmeticError,
        AttributeError,
        EOFError,
        LookupError,
        MemoryError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path}: the checkpoint is cut off or damaged ({error}). Copy it again.") from error
