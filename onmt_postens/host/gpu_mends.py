"""What the host's models need to run on a GPU, and to compute there what they do on the CPU."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from onmt.modules import MultiHeadedAttention

# torch has one switch for all threads.
_SWITCHING = threading.Lock()


def mend_rnns(model: Any) -> None:
    """For decoding and scoring. Training may keep the speed of TF32."""
    for module in model.modules():
        if isinstance(module, torch.nn.RNNBase):
            module.forward = functools.partial(_run_rnn, module.forward)


def mend_attention(model: Any) -> None:
    """A decoder passes both a mask and `is_causal`, which torch's fallback kernel refuses."""
    for module in model.modules():
        # The mask hides the future already. Only relative positions have another use for the flag.
        if isinstance(module, MultiHeadedAttention) and module.relative_attention_bias is None:
            module.is_decoder = False


def collapse_copy_scores(scores: torch.Tensor, batch: dict[str, Any], vocab: Any) -> torch.Tensor:
    """The trainer's own, with its indices on the device. `scores` is [steps, lines, words]."""
    for line, source in enumerate(batch["src_ex_vocab"]):
        copies = [
            (len(vocab) + at, vocab[word])
            for at, word in enumerate(source.ids_to_tokens)
            if at and vocab[word]
        ]
        if copies:
            copied, known = torch.tensor(copies, device=scores.device).unbind(1)
            own = scores[:, line]
            own.index_add_(1, known, own.index_select(1, copied)).index_fill_(1, copied, 1e-10)
    return scores


def _run_rnn(forward: Callable[..., Any], inputs: Any, state: Any = None) -> Any:
    # The search leaves the state transposed, which cuDNN refuses.
    if isinstance(state, tuple):
        state = tuple(part.contiguous() for part in state)
    elif state is not None:
        state = state.contiguous()
    # Unlike torch's matrix products, cuDNN rounds its factors to TF32 unless told not to.
    with _SWITCHING:
        allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
        try:
            return forward(inputs, state)
        finally:
            torch.backends.cudnn.allow_tf32 = allowed
