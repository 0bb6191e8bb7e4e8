"""Each older layout's options and weights, moved one step toward today's.

A step leaves alone what is already in a later form, so every older checkpoint takes all of them in order.
Where an option changed its meaning over the years, the weights say what it was.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS
from onmt_postens.checkpoints.tensors import DerivedTensor, StoredTensor, Tensor


@dataclass
class Model:
    options: dict[str, Any]
    tensors: dict[str, Tensor]

    def rename_weights(self, pattern: str, replacement: str) -> None:
        self.tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in self.tensors.items()}

    def drop_weights(self, pattern: str) -> None:
        self.tensors = {name: tensor for name, tensor in self.tensors.items() if not re.search(pattern, name)}

    def rename_options(self, **new_by_old: str) -> None:
        for old, new in new_by_old.items():
            if old in self.options:
                self.options[new] = self.options.pop(old)


def from_mid_2017(model: Model) -> None:
    """The paper's commit, and the weeks until torchtext came in."""
    options = model.options
    if options.get("encoder_type", "text") in ("text", "img"):
        options["model_type"] = options.get("encoder_type", "text")
        options["encoder_type"] = options.pop("encoder_layer", "rnn")
        options["decoder_type"] = options.pop("decoder_layer", "rnn")
    if "attention_type" in options:
        attention = options.pop("attention_type")
        options["global_attention"] = "general" if attention == "dotprod" else attention
    model.rename_weights(r"^(encoder|decoder)\.(embeddings\.)?word_lut\.", r"\1.embeddings.emb_luts.0.")
    for name, tensor in model.tensors.items():
        if "bias" in name and isinstance(tensor, StoredTensor) and len(tensor.shape) == 2:
            model.tensors[name] = tensor._replace(shape=tensor.shape[1:], strides=tensor.strides[1:])


def from_0x(model: Model) -> None:
    model.rename_weights(r"embeddings\.emb_luts\.", "embeddings.make_embedding.emb_luts.")
    model.options.pop("brnn_merge", None)  # Whatever it said, the directions were concatenated.
    if "encoder.rnn.weight_ih_l0_reverse" in model.tensors:
        model.options["encoder_type"] = "brnn"
    for name, tensor in model.tensors.items():
        if name.endswith(".a_2"):
            model.tensors[name] = DerivedTensor(tensor.shape, _gain_for_biased_deviation, (tensor,))
    model.rename_weights(r"\.a_2$", ".weight")
    model.rename_weights(r"\.b_2$", ".bias")
    if model.options.get("decoder_type") == "transformer":
        # It stored each layer's mask of future positions, and an attention for copying that it never used.
        model.drop_weights(r"\.mask$|^decoder\.copy_attn\.")
    if any(".average_layer." in name for name in model.tensors):
        model.options["aan_useffn"] = True  # Before 0.9.2 it was not optional.
    if model.options.get("generator_function") == "log_softmax":
        model.options["generator_function"] = "softmax"


def from_1x(model: Model) -> None:
    model.rename_options(fix_word_vecs_enc="freeze_word_vecs_enc", fix_word_vecs_dec="freeze_word_vecs_dec")
    for name in ("freeze_word_vecs_enc", "freeze_word_vecs_dec"):
        model.options.setdefault(name, False)
    model.options.setdefault("model_task", "seq2seq")
    model.options["alignment_heads"] = model.options.get("alignment_heads") or 0  # 1.0 had None for all.


def from_2x(model: Model) -> None:
    model.rename_weights(r"^generator\.0\.", "generator.")
    model.rename_options(rnn_size="hidden_size", enc_rnn_size="enc_hid_size", dec_rnn_size="dec_hid_size")
    options, tensors = model.options, model.tensors
    # These biases were not optional.
    options |= {"add_qkvbias": True, "add_ffnbias": True}
    options |= {"parallel_mode": "data_parallel", "world_size": 1, "gpu_ranks": []}
    options.setdefault("optim", "sgd")
    options.setdefault("dropout", 0.0)

    target = tensors[TARGET_EMBEDDINGS]
    source = tensors.get(SOURCE_EMBEDDINGS, target)  # A language model has no encoder.
    options |= {
        "word_vec_size": -1,
        "src_word_vec_size": source.shape[1],
        "tgt_word_vec_size": target.shape[1],
    }
    # Some releases took these options and left the weights untied; the host would overwrite one of the two.
    options["share_embeddings"] = source == target
    output_layer = tensors.get("generator.weight") or tensors["generator.linear.weight"]
    options["share_decoder_embeddings"] = output_layer == target
    options |= _feature_options(model)


STEPS = (from_mid_2017, from_0x, from_1x, from_2x)


def _gain_for_biased_deviation(gain: np.ndarray) -> np.ndarray:
    """OpenNMT-py's own layer norm divided by the unbiased standard deviation, and torch's does not."""
    return gain * math.sqrt((len(gain) - 1) / len(gain))


def _feature_options(model: Model) -> dict[str, Any]:
    """The options under which the host gives each source feature the width that it has."""
    shapes = [
        tensor.shape
        for name, tensor in model.tensors.items()
        if name.startswith("encoder.embeddings.make_embedding.emb_luts.") and name != SOURCE_EMBEDDINGS
    ]
    options = {"n_src_feats": len(shapes), "feat_vec_size": -1, "feat_vec_exponent": 0.7}
    if not shapes or model.options.get("feat_merge") == "sum":
        return options
    # A feature of N values gets int(N ** exponent) numbers. The host's checks accept every exponent, but
    # refuse most values of feat_vec_size, so an exponent is used wherever one gives all the widths.
    lowest = max(math.log(width, values) for values, width in shapes)
    highest = min(math.log(width + 1, values) for values, width in shapes)
    if lowest < highest:
        return options | {"feat_vec_exponent": (lowest + highest) / 2}
    return options | {"feat_vec_size": shapes[0][1], "feat_vec_exponent": -1}
