"""Finds out whether a model takes its rare words from its source, as the short list assumes.

The vocabularies cannot tell: a translation model may share one between its two languages. So the model
decodes a few lines of its own source words. They are drawn with a fixed seed, so that no line of the user's
affects another.
"""

import numpy as np
import torch

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.lstm.layout import Grid, PackedSources
from onmt_postens.lstm.network import Lineage, Network
from onmt_postens.lstm.products import float_product
from onmt_postens.lstm.shortlist import Shortlist
from onmt_postens.lstm.structure import END, Structure, start_word

_LINES, _WORDS, _STEPS = 32, 8, 8
#: A word that is less likely than this is a guess, and not one that the output needs.
_LEAST_PROBABILITY = 0.1
_FEWEST_MISSED = 3


def short_list_suits(checkpoint: Checkpoint, weights: dict[str, torch.Tensor], shortlist: Shortlist) -> bool:
    """False if most of the rare words that the model is sure of are missing from their lines' lists."""
    source_words = list(dict.fromkeys(checkpoint.vocab["src"]))
    sources = _invented_sources(len(source_words), len(shortlist.common))
    common = set(shortlist.common.tolist())
    listed, missed = set(), set()
    for source, written in zip(sources, _confident_words(checkpoint, weights, sources), strict=True):
        own = set(shortlist.own_words(source_words[word] for word in source))
        listed |= written & own
        missed |= written - own - common
    return len(missed) < _FEWEST_MISSED or len(missed) <= len(listed)


def _invented_sources(vocabulary_size: int, common: int) -> list[list[int]]:
    """Ids by Zipf's law: every other one from the whole vocabulary, and the rest from its rare part."""
    # RandomState's stream is frozen across numpy's releases.
    uniform = np.random.RandomState(0).uniform(size=(_LINES, _WORDS))
    lowest = np.resize([min(common, vocabulary_size // 2), min(4, vocabulary_size - 1)], _WORDS)
    return (lowest * (vocabulary_size / lowest) ** uniform).astype(int).tolist()


@torch.inference_mode()
def _confident_words(
    checkpoint: Checkpoint, weights: dict[str, torch.Tensor], sources: list[list[int]]
) -> list[set[int]]:
    """Those of each source's greedy output."""
    network = Network(Structure.of(checkpoint), weights, float_product)
    output_layer = float_product(weights["generator.weight"], weights["generator.bias"])
    device = weights["generator.bias"].device
    target_words = list(dict.fromkeys(checkpoint.vocab["tgt"]))
    rows = np.arange(_LINES)
    lineage, grid = Lineage(rows, rows, rows), Grid(rows, _LINES, device)
    no_padding = torch.zeros(_LINES, 1, _WORDS, device=device)

    state = network.encode(PackedSources(sources))
    words = np.full(_LINES, start_word(checkpoint, target_words))
    alive = np.ones(_LINES, dtype=bool)
    found: list[set[int]] = [set() for _ in sources]
    for _ in range(_STEPS):
        network.step(state, words, lineage, grid, no_padding)
        probabilities, words = (each.cpu().numpy() for each in output_layer(state.output).softmax(1).max(1))
        alive &= words != target_words.index(END)
        for row in np.flatnonzero(alive & (probabilities >= _LEAST_PROBABILITY)):
            found[row].add(int(words[row]))
    return found
