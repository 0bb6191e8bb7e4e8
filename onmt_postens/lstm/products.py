"""The matrix products: in float32, in int8, and remembered for each word."""

import functools
from collections.abc import Callable

import numpy as np
import torch

#: Rows [n, inputs] to a new tensor [n, outputs].
Product = Callable[[torch.Tensor], torch.Tensor]
#: Makes a product from a weight [outputs, inputs] and a bias.
ProductMaker = Callable[[torch.Tensor, torch.Tensor | None], Product]

#: oneDNN compiles a kernel for each number of rows, so we use few different numbers.
_ROW_STEP = 32
_REMEMBERED_WORDS = 8192


def float_product(weight: torch.Tensor, bias: torch.Tensor | None) -> Product:
    return functools.partial(torch.nn.functional.linear, weight=weight.contiguous(), bias=bias)


class Int8Product:
    """For inputs within [-1, 1], as LSTM outputs are. The scale is fixed, so no row affects another."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        # Seven bits: processors without VNNI add pairs of products in 16 bits, which eight would overflow.
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / 63
        levels = (weight / self._scales[:, None]).round().to(torch.int8).contiguous()
        self._weight = torch.ops.onednn.qlinear_prepack(levels, None)
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._bias = bias

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        rows, width = inputs.shape
        levels = torch.empty(rows + -rows % _ROW_STEP, width, dtype=torch.uint8)
        levels[:rows] = inputs.mul(127).add_(128.5)  # the cast truncates
        weight = (self._weight, self._scales, self._zero_points, self._bias)
        plain_output: tuple = (1.0, 0, torch.float32, "none", [], "")
        return torch.ops.onednn.qlinear_pointwise(levels, 1 / 127, 128, *weight, *plain_output)[:rows]


@functools.cache
def int8_works() -> bool:
    """Not every build of torch has the operator, and it is no stable interface: try it before use."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False  # oneDNN would fall back on a loop that is far slower than float32
    inputs = torch.linspace(-1, 1, 3 * 64).view(3, 64)
    weight, bias = torch.linspace(-2, 2, 16 * 64).view(16, 64), torch.linspace(-9, 9, 16)
    try:
        found = Int8Product(weight, bias)(inputs)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.allclose(found, float_product(weight, bias)(inputs), rtol=0.02, atol=0.5)


class WordProducts:
    """A product with words' embeddings, worked out once a word and not once for each use."""

    def __init__(self, embeddings: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> None:
        self._embeddings = embeddings
        self._product = float_product(weight, bias)
        self._table = bias.new_empty(min(len(embeddings), _REMEMBERED_WORDS), len(bias))
        self._places = np.full(len(embeddings), -1)
        self._used = 0

    def forget(self) -> None:
        self._places[:], self._used = -1, 0

    def __call__(self, words: np.ndarray) -> torch.Tensor:
        new = np.unique(words[self._places[words] < 0])
        if self._used + len(new) > len(self._table):
            self.forget()
            new = np.unique(words)
            if len(new) > len(self._table):
                return self._product(take(self._embeddings, words))
        if len(new):
            start, self._used = self._used, self._used + len(new)
            self._table[start : self._used] = self._product(take(self._embeddings, new))
            self._places[new] = np.arange(start, self._used)
        return take(self._table, self._places[words])


def take(rows: torch.Tensor, positions: np.ndarray) -> torch.Tensor:
    return rows.index_select(0, torch.from_numpy(positions).to(rows.device))
