"""The bidirectional encoder that adds its two directions, one of the paper's Hetero models (section 5.4).

Its checkpoints carry `brnn_merge = "sum"` and an `encoder_type` that the host does not know. The second
mark matters: given `brnn`, the host would cut each oversized weight down to the shape it expects, and
decode nonsense without a word.
"""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onmt.encoders import RNNEncoder, str2enc

ENCODER_TYPE = "brnn_sum"


class SummedEncoder(RNNEncoder):
    """Each direction has the decoder's full width, and the decoder takes their sum for one direction."""

    @classmethod
    def from_opt(cls, opt: Namespace, embeddings: Any) -> "SummedEncoder":
        if opt.bridge:
            raise ValueError("the summed encoder has no bridge: leave out `bridge`")
        dropout = opt.dropout[0] if isinstance(opt.dropout, list) else opt.dropout
        # The host gives each direction half of the size that it is asked for.
        return cls(opt.rnn_type, True, opt.enc_layers, 2 * opt.enc_hid_size, dropout, embeddings)

    def forward(self, src: torch.Tensor, src_len: torch.Tensor | None = None) -> tuple[Any, Any, Any]:
        outputs, final, src_len = super().forward(src, src_len)
        forwards, backwards = outputs.chunk(2, dim=-1)  # each (batch, length, hidden)
        summed = tuple(map(_add_directions, final)) if isinstance(final, tuple) else _add_directions(final)
        return forwards + backwards, summed, src_len


def _add_directions(state: torch.Tensor) -> torch.Tensor:
    """(layers * 2, batch, hidden) to (layers, batch, hidden)."""
    return state[0::2] + state[1::2]


@contextmanager
def summed_encoder_support() -> Iterator[None]:
    """Let the host's model builder build marked models. All other options build as before. Reentrant."""
    outermost = ENCODER_TYPE not in str2enc
    str2enc[ENCODER_TYPE] = SummedEncoder
    try:
        yield
    finally:
        if outermost:
            str2enc.pop(ENCODER_TYPE, None)
