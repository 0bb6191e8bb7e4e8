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
_RANK, _SHARED_DIRECTIONS = 64, 12
#: The whitened states are cut off at so many standard deviations, to fit int8.
_DEVIATIONS = 6
#: A low-rank screen takes the probability of all the other words from one in so many.
_SAMPLING = 8
#: The rows whose estimates are made at once, which should stay in the processor's cache.
_BLOCK_ROWS = 64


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
        rare_layers = [
            _in_whole_groups(weight[0, self._rare], bias[0, self._rare]) for weight, bias in layers
        ]
        if typical_states:
            pairs = zip(rare_layers, typical_states, strict=True)
            self._screens = [_low_rank_screen(*layer, states) for layer, states in pairs]
        else:
            self._screens = [_int8_screen(*layer) for layer in rare_layers]

    def logits(self, hidden: Sequence[torch.Tensor], rows: Rows) -> Iterator[torch.Tensor]:
        blocks = zip(*(states.split(_BLOCK_ROWS, 1) for states in hidden), strict=True)
        self._own, *own_logits = map(torch.cat, zip(*map(self._screened, blocks), strict=True))
        for stack, states in enumerate(hidden):
            yield self._after_common(stack, states, own_logits[stack][None])

    def _screened(self, hidden: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Each row's best rare words, and then each layer's logits for the row's own columns."""
        estimates = [screen(states)[0] for screen, states in zip(self._screens, hidden, strict=True)]
        columns = best_columns(sum(estimates[1:], estimates[0]), self._computed)[1]
        found = [words := self._rare[columns]]
        for states, estimate, (weight, bias) in zip(hidden, estimates, self._layers, strict=True):
            computed = (states[0, :, None] @ torch.embedding(weight[0], words).mT)[:, 0].add_(bias[0, words])
            found.append(torch.cat([computed, self._all_others(estimate, columns)], 1))
        return found

    def _all_others(self, estimates: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        """The logit of all the words outside these columns together. It overwrites the estimates."""
        highest = estimates.gather(1, columns).amax(1, keepdim=True)
        sample = estimates.scatter_(1, columns, NEVER)[:, : self._sample_size]
        # On AMD's processors, `exp` takes several times as long.
        total = sample.sub_(highest).mul_(math.log2(math.e)).exp2_().sum(1, keepdim=True).log_().add_(highest)
        return total.add_(math.log(len(self._rare) / self._sample_size)).clamp_(min=NEVER)


def _in_whole_groups(weight: torch.Tensor, bias: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    spare, pad = whole_groups(len(weight)) - len(weight), torch.nn.functional.pad
    return pad(weight, (0, 0, 0, spare)), pad(bias, (0, spare), value=NEVER)


def _int8_screen(weight: torch.Tensor, bias: torch.Tensor) -> Product:
    """The directions that the words share stay in float32, since errors there would add up.

    It overwrites `weight`.
    """
    by_frequency = weight / torch.arange(_COMMON_WORDS, _COMMON_WORDS + len(weight))[:, None]
    shared = torch.linalg.eigh(by_frequency.T @ by_frequency).eigenvectors[:, -_SHARED_DIRECTIONS:]
    del by_frequency
    along = shared.T @ weight.T
    remainder = scaled_int8_product(weight.addmm_(along.T, shared.T, alpha=-1)[None], bias[None])
    return lambda states: remainder(states).baddbmm_(states @ shared, along[None])


def _low_rank_screen(weight: torch.Tensor, bias: torch.Tensor, typical_states: torch.Tensor) -> Product:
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
