"""Draws each sample's next word, by random numbers that belong to its line alone."""

import hashlib
import math
import secrets
from collections.abc import Sequence

import numpy as np
import torch

from onmt_postens.decoder.output import best_columns
from onmt_postens.decoder.settings import DecodeSettings

#: Most nuclei lie within so many words. The others are looked for among this many times more.
_FIRST_NUCLEUS, _NUCLEUS_GROWTH = 64, 16
#: A screen that computes more words for each row saves little.
_MOST_SCREENED = 64
#: Seldom are more rare words than these, and the screen's spare ones, above an epsilon.
_USUALLY_DRAWN = 5


def sample_seed(seed: int, random_stream: int, source: str, rank: int = 0) -> int:
    """By the source's text, so that a sample does not depend on its batch, chunk or line number."""
    if seed < 0:
        return secrets.randbits(63)
    digest = hashlib.sha256(ascii((seed, random_stream, source, rank)).encode()).digest()
    return int.from_bytes(digest[:8], "big")


def words_read(settings: DecodeSettings) -> int | None:
    """How many of a row's best words the search reads, if few, so that a screen can find them."""
    if not settings.samples:
        return settings.beam_size
    temperature, top_k, top_p, epsilon = settings.sampling
    if temperature != 1 or top_p or not (top_k or epsilon):
        return None
    most = top_k or math.ceil(min(1 / epsilon, _MOST_SCREENED + 1))
    if most > _MOST_SCREENED:
        return None
    return _USUALLY_DRAWN if settings.speed == "fast" and not top_k else most


class Sampler:
    """For one batch. The host measures top-p among all words, and transformers among the top k."""

    def __init__(self, settings: DecodeSettings, seeds: Sequence[int], top_p_of_all: bool) -> None:
        self._sampling, self._count, self._top_p_of_all = settings.sampling, settings.beam_size, top_p_of_all
        self._generators = list(map(np.random.default_rng, seeds))

    def draw(self, log_probs: torch.Tensor, lines: torch.Tensor, unwritten: Sequence[int]) -> torch.Tensor:
        """[1, rows, samples]: the column that each sample of a row's line takes, if that row is its own."""
        sampling = self._sampling
        odds = (log_probs[0] if sampling.temperature == 1 else log_probs[0] / sampling.temperature).softmax(1)
        for column in unwritten:
            odds[:, column].fill_(0)
        columns = None
        if sampling.top_k:
            odds, columns = best_columns(odds, min(sampling.top_k, odds.size(1)))
        mass = odds.sum(1, keepdim=True) if sampling.top_k else odds.new_ones(len(odds), 1)
        if sampling.top_p:
            needed = sampling.top_p * (torch.ones_like(mass) if self._top_p_of_all else mass)
            mass = odds.masked_fill_(odds < _nucleus_floor(odds, needed), 0).sum(1, keepdim=True)
        if sampling.epsilon:
            odds.masked_fill_(odds < torch.minimum(sampling.epsilon * mass, odds.amax(1, keepdim=True)), 0)
        numbers = np.stack([each.random(self._count, np.float32) for each in self._generators])
        bounds = odds.cumsum_(1)
        points = torch.from_numpy(numbers).to(odds.device).index_select(0, lines) * bounds[:, -1:]
        places = torch.searchsorted(bounds, points, right=True).clamp_(max=bounds.size(1) - 1)
        return (places if columns is None else columns.gather(1, places))[None]


def _nucleus_floor(odds: torch.Tensor, needed: torch.Tensor, count: int = _FIRST_NUCLEUS) -> torch.Tensor:
    """For each row, the least of its best odds that add up to what is `needed`. Sorting all is slow."""
    best = best_columns(odds, min(count, odds.size(1)))[0]
    falls_short = best.cumsum(1) < needed
    floor = best.gather(1, falls_short[:, :-1].sum(1, keepdim=True))
    if count < odds.size(1) and len(rows := falls_short[:, -1].nonzero()[:, 0]):
        floor[rows] = _nucleus_floor(odds[rows], needed[rows], count * _NUCLEUS_GROWTH)
    return floor
