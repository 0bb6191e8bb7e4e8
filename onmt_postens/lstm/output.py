"""The output layer, over the whole vocabulary or over a shortlist, and the best words of each row.

Its columns come in whole groups, for `best_columns`; the spare ones are never chosen.
"""

from collections.abc import Sequence

import numpy as np
import torch

from onmt_postens.lstm.layout import Grid
from onmt_postens.lstm.products import ProductMaker, take
from onmt_postens.lstm.shortlist import Shortlist

#: Not -inf, which a matrix product would turn into NaN.
NEVER = -1e30
_NARROW_GROUP, _WIDE_GROUP, _WIDE_FROM = 32, 128, 16384


def _group(columns: int) -> int:
    """About the square root of columns / beam, which makes the two searches of `best_columns` cheapest."""
    return _WIDE_GROUP if columns >= _WIDE_FROM else _NARROW_GROUP


def _whole_groups(columns: int) -> int:
    return columns + -columns % _group(columns)


def best_columns(scores: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`scores.topk(count)`, several times faster: the best columns lie in the groups with the best maxima."""
    rows, size = len(scores), _group(scores.size(1))
    if scores.size(1) <= 2 * count * size:
        return scores.topk(count)
    groups = scores.view(rows, -1, size)
    chosen = groups.amax(2).topk(count, sorted=False).indices
    flat = chosen + groups.size(1) * torch.arange(rows, device=scores.device)[:, None]
    best, places = groups.flatten(0, 1).index_select(0, flat.ravel()).view(rows, -1).topk(count)
    return best, chosen.gather(1, places // size) * size + places % size


class WholeOutput:
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor) -> None:
        words, width = weight.shape
        # The bias is one more input, which spares the largest tensor of all a pass of its own.
        self._matrix = weight.new_zeros(_whole_groups(words), width + 1)
        self._matrix[:words, :width], self._matrix[:words, width] = weight, bias
        self._matrix[words:, width] = NEVER
        self.columns = len(self._matrix)

    def logits(self, hidden: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        return torch.mm(torch.nn.functional.pad(hidden, (0, 1), value=1.0), self._matrix.t(), out=out)


class ListedOutput:
    """Columns: the common words, and then each line's own words."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, words: Shortlist, product: ProductMaker):
        self._weight, self._bias = weight, bias
        self._common = product(take(weight, words.common), take(bias, words.common))

    def own_weights(self, own: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """[lines, own words, width] and [lines, 1, own words], for what `own_table` gave."""
        ids = np.maximum(own, 0).ravel()
        spare = torch.from_numpy(own < 0).to(self._bias.device)
        bias = take(self._bias, ids).view(own.shape).masked_fill_(spare, NEVER)
        return take(self._weight, ids).view(*own.shape, -1), bias[:, None]

    def logits(
        self, hidden: torch.Tensor, grid: Grid, own: tuple[torch.Tensor, torch.Tensor], out: torch.Tensor
    ) -> torch.Tensor:
        weight, bias = own
        own_logits = torch.bmm(grid.spread(hidden), weight.transpose(1, 2)).add_(bias)
        return torch.cat([self._common(hidden), grid.gather(own_logits)], 1, out=out)


def own_table(words: Shortlist, sources: Sequence[Sequence[str]]) -> np.ndarray:
    """[lines, own words]: ids, then -1 until the columns are whole groups."""
    lists = [words.own_words(source) for source in sources]
    shared = len(words.common)
    table = np.full((len(lists), _whole_groups(shared + max(1, *map(len, lists))) - shared), -1)
    for row, ids in zip(table, lists, strict=True):
        row[: len(ids)] = ids
    return table
