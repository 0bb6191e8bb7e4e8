"""CTranslate2 folders, written by CTranslate2's own converters."""

import shutil
from unittest import mock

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
