"""An output layer that estimates the rare words' logits cheaply, and computes only each row's best few."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from onmt_postens.decoder.layout import Rows
from onmt_postens.decoder.output import NEVER, Layer, PartialOutput, best_columns, whole_groups
from onmt_postens.decoder.products import (
    Product,
    ProductMaker,
    float_product,
    int8_product,
    int8_works,
    scaled_int8_product,
)

#: So many words are always computed, and so many of a row's rare words beyond the beam's size.
_COMMON_WORDS, _SPARE_WORDS = 2048, 11
_RANK = 64
#: The whitened states are cut off at so many standard deviations, to fit int8.
_DEVIATIONS = 6
#: A low-rank screen takes the probability of all the other words from one in so many.
_SAMPLING = 8
#: The rows whose estimates are made at once, which should stay in the processor's cache.
_BLOCK_ROWS = 32


class ScreenedOutput(PartialOutput):
    """A row's last own column is no word: it stands in the softmax for all the words that were not computed.

    `typical_states`, one sample a layer, ask for low-rank screens. Otherwise a screen is the layer in int8.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        always: Iterable[int],
        beam_size: int,
        product: ProductMaker,
        typical_states: Sequence[torch.Tensor] | None = None,
    ) -> None:
        self._computed = beam_size + _SPARE_WORDS
        ranked = np.array(list(dict.fromkeys([*always, *range(layers[0].weight.size(1))])))
        common, rare = np.split(ranked, [_COMMON_WORDS])
        super().__init__(layers, np.sort(common), self._computed + 1, product)
        self.unwritten = (_COMMON_WORDS + self._computed,)
        sampling = _SAMPLING if typical_states else 1
        samples = [rare[start::sampling] for start in range(sampling)]
        self._rare, self._sample_size = torch.from_numpy(np.concatenate(samples)), len(samples[0])
        self._screens = [
            _Screen(
                weight[0, self._rare], bias[0, self._rare], typical_states[at] if typical_states else None
            )
            for at, (weight, bias) in enumerate(layers)
        ]

    def logits(self, hidden: Sequence[torch.Tensor], rows: Rows) -> Iterator[torch.Tensor]:
        blocks = zip(*(states[0].split(_BLOCK_ROWS) for states in hidden), strict=True)
        self._own, *others = map(torch.cat, zip(*map(self._screened, blocks), strict=True))
        for at, (weight, bias) in enumerate(self._layers):
            states = hidden[at][0]
            own = (states[:, None] @ torch.embedding(weight[0], self._own).mT)[:, 0].add_(bias[0, self._own])
            rest = others[at] + states @ self._screens[at].mean_weight
            yield self._after_common(at, hidden[at], torch.cat([own, rest[:, None]], 1)[None])

    def _screened(self, hidden: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Each row's best rare words, and then each layer's estimate for all the others together."""
        estimates = [screen(states) for screen, states in zip(self._screens, hidden, strict=True)]
        columns = best_columns(sum(estimates[1:], estimates[0]), self._computed)[1]
        found = [self._rare[columns]]
        for estimate in estimates:
            highest = estimate.gather(1, columns).amax(1)
            sample = estimate.scatter_(1, columns, NEVER)[:, : self._sample_size]
            total = sample.sub_(highest[:, None]).exp_().sum(1).log_().add_(highest)
            found.append(total.add_(math.log(len(self._rare) / self._sample_size)).clamp_(min=NEVER))
        return found


class _Screen:
    """Estimates some words' logits less those of their mean weight, whose error all words would share."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, typical_states: torch.Tensor | None) -> None:
        self.mean_weight = weight.mean(0)
        spare = whole_groups(len(weight)) - len(weight)
        weight = torch.nn.functional.pad(weight - self.mean_weight, (0, 0, 0, spare))
        bias = torch.nn.functional.pad(bias, (0, spare), value=NEVER)
        if typical_states is None:
            self._estimate = scaled_int8_product(weight[None], bias[None])
        else:
            self._estimate = _low_rank_product(weight, bias, typical_states)

    def __call__(self, states: torch.Tensor) -> torch.Tensor:
        return self._estimate(states[None])[0]


def _low_rank_product(weight: torch.Tensor, bias: torch.Tensor, typical_states: torch.Tensor) -> Product:
    """The best for such states: the SVD of the weights times a square root of the states' covariance."""
    centre = typical_states.mean(0)
    variances, axes = torch.linalg.eigh(typical_states.T.double().cov())
    # The sample is small, so no direction counts as unused.
    deviations = (variances + 1e-3 * variances.mean() + 1e-12).sqrt()
    root, inverse_root = (axes * deviations).float(), (axes / deviations).float()
    directions = torch.linalg.eigh(root.T @ (weight.T @ weight) @ root).eigenvectors[:, -_RANK:]
    projection = inverse_root @ directions / _DEVIATIONS
    product = (int8_product if int8_works() else float_product)(
        (weight @ (root @ directions * _DEVIATIONS))[None], (bias + weight @ centre)[None]
    )
    return lambda states: product(((states - centre) @ projection).clamp_(-1, 1))
