"""Whether checkpoints can do what is asked of them, found before any is loaded."""

from collections.abc import Sequence

import numpy as np

from onmt_postens.checkpoints.checkpoint import TARGET_EMBEDDINGS, Checkpoint
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.errors import InputError

_VOCABULARIES = {"tgt": "target", "src": "source", "src_feats": "feature"}


def require_joinable(paths: Sequence[str], runtime_ensemble: str | None) -> None:
    """Raises InputError unless each opens, and all can search together by that rule or the host's."""
    first: Checkpoint | None = None
    for path in paths:
        checkpoint = open_checkpoint(path)
        first = first or checkpoint
        if TARGET_EMBEDDINGS not in checkpoint.tensors and any(
            "lora_" in name for name in checkpoint.tensors
        ):
            raise InputError(
                f"{path}: is a LoRA adapter, without its base model's weights. "
                "Merge the two with tools/lora_weights.py from OpenNMT-py's repository."
            )
        if checkpoint.options.get("model_task") == "lm" and (len(paths) > 1 or runtime_ensemble):
            raise InputError(f"{path}: is a language model, which only --post_ensemble can ensemble.")
        if difference := deciding_difference(checkpoint, first):
            raise InputError(
                f"{path} and {first.path} have different {difference}, so they cannot search together. "
                "Use --post_ensemble, whose members may differ."
            )
        copying_differs = bool(checkpoint.options.get("copy_attn")) != bool(first.options.get("copy_attn"))
        if copying_differs and not runtime_ensemble:
            raise InputError(
                f"only one of {path} and {first.path} has copy attention, which the host's average cannot "
                "mix. Add --runtime_ensemble EnsSum or --post_ensemble."
            )


def deciding_difference(one: Checkpoint, other: Checkpoint) -> str | None:
    """What keeps two checkpoints from reading one source and writing one output together, if anything."""
    for part, label in _VOCABULARIES.items():
        if one.vocab.get(part) != other.vocab.get(part):
            return f"{label} vocabularies"
    if one.source_rules.max_tokens != other.source_rules.max_tokens:
        return "values of -src_seq_length_trunc"
    if one.source_rules.lowercase != other.source_rules.lowercase:
        return "values of -lower"
    return None


def require_finite_weights(paths: Sequence[str]) -> None:
    """Once their predictions are joined, nothing shows which checkpoint brought a NaN."""
    for path in paths:
        for name, weight in open_checkpoint(path).weights().items():
            if np.isnan(weight).any():
                raise InputError(f"{path}: {name} holds NaN, so the training that made it diverged.")


def require_alignment(paths: Sequence[str]) -> None:
    """Raises InputError unless each can serve -report_align."""
    for path in paths:
        checkpoint = open_checkpoint(path)
        layers = checkpoint.decoder_layers
        has_layer = -layers <= checkpoint.options.get("alignment_layer", -3) < layers
        if checkpoint.options.get("decoder_type") != "transformer" or not has_layer:
            raise InputError(
                f"-report_align needs a Transformer that has its alignment_layer; {path} is none."
            )
