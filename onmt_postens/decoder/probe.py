"""Learns about a model by having it decode invented lines, of its own source words.

They are drawn with a fixed seed, so that no data is needed and no line of the user's affects another.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.decoder.layout import PackedSources, Rows
from onmt_postens.decoder.network import Network
from onmt_postens.decoder.output import Layer
from onmt_postens.decoder.products import Product, float_product
from onmt_postens.decoder.search import Beams
from onmt_postens.decoder.shortlist import Shortlist
from onmt_postens.decoder.structure import END, start_word

#: Lines, and the words of each source and output.
_LIST_PROBE, _STATE_PROBE = (32, 8), (96, 16)
#: Below this id lie the special words.
_FIRST_WORD = 4
#: A word that is less likely than this is a guess, and not one that the output needs.
_LEAST_PROBABILITY = 0.1
_FEWEST_MISSED = 3


class _Step(NamedTuple):
    """One word of each line's greedy output."""

    states: torch.Tensor
    words: torch.Tensor
    probabilities: torch.Tensor
    #: Whether the line has yet to write its end mark.
    goes_on: torch.Tensor


def short_list_suits(checkpoint: Checkpoint, network: Network, layer: Layer, shortlist: Shortlist) -> bool:
    """False if most of the rare words that the model is sure of are missing from their lines' lists.

    The vocabularies cannot tell: a translation model may share one between its two languages.
    """
    source_words = checkpoint.words("src")
    # Every other word is a rare one.
    lowest = [min(len(shortlist.common), len(source_words) // 2), _FIRST_WORD]
    sources = _invented_sources(len(source_words), lowest, _LIST_PROBE)
    written: list[set[int]] = [set() for _ in sources]
    for step in _greedy_steps(checkpoint, network, float_product(*layer), sources):
        for line in np.flatnonzero(step.goes_on & (step.probabilities >= _LEAST_PROBABILITY)):
            written[line].add(int(step.words[line]))
    common, listed, missed = set(shortlist.common.tolist()), set(), set()
    for source, words in zip(sources, written, strict=True):
        own = set(shortlist.own_words(source_words[word] for word in source))
        listed |= words & own
        missed |= words - own - common
    return len(missed) < _FEWEST_MISSED or len(missed) <= len(listed)


def typical_states(checkpoint: Checkpoint, network: Network, output_layer: Product) -> torch.Tensor:
    """[states, width]: a sample of what the output layer reads."""
    sources = _invented_sources(len(set(checkpoint.vocab["src"])), [_FIRST_WORD], _STATE_PROBE)
    return torch.cat([step.states for step in _greedy_steps(checkpoint, network, output_layer, sources)])


def _invented_sources(vocabulary_size: int, lowest_ids: list[int], shape: tuple[int, int]) -> list[list[int]]:
    """Ids by Zipf's law. A line's words take their lowest ids in turn."""
    # RandomState's stream is frozen across numpy's releases.
    uniform = np.random.RandomState(0).uniform(size=shape)
    lowest = np.resize(np.minimum(lowest_ids, vocabulary_size - 1), shape[1])
    return (lowest * (vocabulary_size / lowest) ** uniform).astype(int).tolist()


@torch.inference_mode()
def _greedy_steps(
    checkpoint: Checkpoint, network: Network, output_layer: Product, sources: list[list[int]]
) -> Iterator[_Step]:
    """As many as a source has words."""
    target_words = checkpoint.words("tgt")
    lines, length = len(sources), len(sources[0])
    no_padding = torch.zeros(lines, 1, length)
    state = network.encode(PackedSources(sources, torch.device("cpu")), no_padding)
    words = torch.full((1, lines, 1), start_word(checkpoint, target_words))
    goes_on = torch.ones(lines, dtype=torch.bool)
    for _ in range(length):
        beams = Beams(torch.zeros_like(words), words, goes_on[None, :, None], lines)
        hidden, _ = state.step(Rows(beams, torch.arange(lines), None), no_padding)
        probabilities, words = output_layer(hidden).softmax(2).max(2, keepdim=True)
        goes_on = goes_on & (words.ravel() != target_words.index(END))
        yield _Step(hidden[0], words.ravel(), probabilities.ravel(), goes_on)
