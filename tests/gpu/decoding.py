"""An ensemble on the engine that a trial names. Users get another where that fails; here it is a failure."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from unittest import mock

from onmt_postens.ensemble import Ensemble
from tests.gpu.trials import Failure

#: How the log's line on each engine begins.
HOST, CTRANSLATE2 = "the patched translator", "CTranslate2"
LSTM, TRANSFORMER = "the LSTM decoder", "the Transformer decoder"
GENERATE = "transformers' generate"
#: The log's words for a stack that failed.
_UNSTACKED = "one by one"


@contextmanager
def ensemble_on(
    engine: str, device: str, paths: Sequence[Path], options: Mapping[str, Any]
) -> Iterator[Ensemble]:
    """`options` are `Ensemble`'s. An `engine` of "" takes any."""
    package_log, records = logging.getLogger("onmt_postens"), BufferingHandler(capacity=10**6)
    with (
        # The user's terminal has a line for each trial, and the check's log file has these.
        mock.patch.object(package_log, "handlers", [records, logging.StreamHandler()]),
        Ensemble(paths, workers=1, devices=[device], **options) as ensemble,
    ):
        if others := [note for note in ensemble.engines() if not note.startswith(engine)]:
            raise Failure(f"it was given to {others[0]}, and not to {engine}")
        yield ensemble
    for record in records.buffer:
        # Selection warns of too few members, which is no fault of the device's.
        is_warning = record.levelno >= logging.WARNING and not record.name.startswith(
            "onmt_postens.selection"
        )
        if is_warning or _UNSTACKED in record.getMessage():
            raise Failure(record.getMessage())
