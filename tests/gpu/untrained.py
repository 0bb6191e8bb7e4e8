"""Checkpoints with random weights, for a machine without the host's trainer. Only our decoder reads them."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, Checkpoint
from onmt_postens.decoder.structure import structure_of
from onmt_postens.files.lines import read_lines
from onmt_postens.training.corpus import Corpus


def commonest_words(corpus: Corpus, count: int) -> list[str]:
    return [line.split("\t")[0] for line in read_lines(corpus.folder / "vocab.shared")][:count]


def write_untrained(path: Path, corpus: Corpus, count: int, options: Mapping[str, Any], seed: int) -> None:
    """`options` are the trainer's, and `count` is the vocabulary's size."""
    import torch

    words = list(dict.fromkeys(["<unk>", "<blank>", "<s>", "</s>", *commonest_words(corpus, count - 4)]))
    vocab = {"src": words, "tgt": words, "data_task": "seq2seq"}
    options, width = {"encoder_type": "brnn", "layers": 2, **options}, options["hidden_size"]
    sizes = dict.fromkeys([SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, "generator.weight"], (len(words), width))
    structure = structure_of(Checkpoint(str(path), options, vocab, {}, "", ()))
    if "transformer_ff" in options:
        for layer in (*structure.encoder_layer_names(), *structure.decoder_layer_names()):
            sizes[f"{layer}.feed_forward.w_1.weight"] = (options["transformer_ff"], width)
    shapes = structure.shapes(sizes) | {
        "generator.weight": (len(words), width),
        "generator.bias": (len(words),),
    }
    generator, weights = torch.Generator().manual_seed(seed), {}
    for name, shape in shapes.items():
        is_gain = "norm" in name and name.endswith("weight")
        weights[name] = torch.randn(shape, generator=generator) * 1.5 * width**-0.5 + is_gain
    torch.save({"model": weights, "vocab": vocab, "opt": argparse.Namespace(**options)}, path)
