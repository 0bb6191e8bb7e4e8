"""CTranslate2 folders, written by CTranslate2's own converters."""

import json
import shutil
from unittest import mock

import ctranslate2
import torch
from ctranslate2.converters import OpenNMTPyConverter


def converted(checkpoint, folder, quantization=None, copy_files=()):
    """The folder of a 3.x checkpoint that has `tests.models.TRANSFORMER`'s options.

    `copy_files`, such as a SentencePiece model, are put into it under their own names.
    """
    content = torch.load(checkpoint, weights_only=False)
    content["opt"].self_attn_type = "scaled-dot"  # The flash variant computes the same.
    if features := content["vocab"].get("src_feats"):  # The converter expects them by name.
        content["vocab"]["src_feats"] = dict(enumerate(features))
    with mock.patch("torch.load", return_value=content):
        OpenNMTPyConverter(str(checkpoint)).convert(str(folder), quantization=quantization)
    for file in copy_files:
        shutil.copy(file, folder)
    return folder


def reconfigured(folder, target, **changes):
    """A copy of a folder, with other values in its config.json."""
    shutil.copytree(folder, target)
    config = json.loads((target / "config.json").read_text())
    (target / "config.json").write_text(json.dumps(config | changes))
    return target


#: The flags under which our search and `directly` are the same one.
DIRECT_FLAGS = ["-beam_size", 3, "-length_penalty", "none", "-max_length", 12, "-max_length_ratio", 0]


def directly(folder, sources, prefix=()):
    """CTranslate2's own best tokens, and their score, for each list of tokens."""
    results = ctranslate2.Translator(str(folder)).translate_batch(
        sources,
        [list(prefix)] * len(sources),
        beam_size=3,
        length_penalty=0,
        min_decoding_length=0,
        max_decoding_length=12 + len(prefix),
        max_input_length=0,
        return_scores=True,
    )
    return [(result.hypotheses[0], result.scores[0]) for result in results]
