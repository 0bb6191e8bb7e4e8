"""The stock `onmt_translate` with none of our mends, as a rival to time."""

import os
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

from onmt.bin.translate import _get_parser
from onmt.inference_engine import InferenceEnginePY
from onmt.utils.parse import ArgumentParser


def stock_command(flags: Mapping[str, Any], device: str) -> Callable[[], list[str]]:
    """Starts as the command does, and gives the rest of it, which decodes -src.

    It unpickles -model without limits, so that must be a file of our own making.
    """
    gpu = -1 if device == "cpu" else device.removeprefix("cuda:")
    words = [str(word) for name, value in {**flags, "gpu": gpu}.items() for word in (f"-{name}", value)]
    options = _get_parser().parse_args(words)
    ArgumentParser.validate_translate_opts(options)
    ArgumentParser._get_all_transform_translate(options)
    with mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"):  # From torch 2.6 it needs this.
        engine = InferenceEnginePY(options)
    return lambda: [best for best, *_ in engine.infer_file()[1]]
