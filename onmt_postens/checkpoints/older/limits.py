"""What an older checkpoint may hold that OpenNMT-py 3.5.1 cannot compute."""

import math

from onmt_postens.checkpoints.older.steps import Model
from onmt_postens.checkpoints.tensors import read_tensors

_POSITION_TABLE = "decoder.embeddings.make_embedding.pe.pe"
#: The values that carry over. The first is the default.
_CARRIED_OVER = {
    "model_type": ("text",),
    "encoder_type": ("rnn", "brnn", "mean", "transformer", "transformer_lm"),
    "decoder_type": ("rnn", "transformer", "transformer_lm"),
    "rnn_type": ("LSTM", "GRU"),
    "generator_function": ("softmax",),
}


def unusable_option(model: Model) -> str | None:
    """The first option, with its value, that cannot be carried over."""
    options, names = model.options, model.tensors.keys()
    for name, values in _CARRIED_OVER.items():
        if (value := options.get(name, values[0])) not in values:
            return f"{name}: {value}"
    if options.get("bridge") and "rnn" in options["encoder_type"] and "encoder.bridge.0.weight" not in names:
        return "bridge, whose weights its release did not save"
    for side in ("encoder", "decoder"):
        is_transformer = options.get(f"{side}_type") == "transformer"
        weights = [name for name in names if name.startswith(side)]
        if is_transformer and weights and not any(".final_linear." in name for name in weights):
            return f"{side}_type: transformer, as it was before March 2018"
    if any(".feature_luts." in name for name in names):
        return "source features, as they were before August 2017"
    return None


def has_early_position_encoding(model: Model) -> bool:
    """Until early 2018 the table had other wavelengths, and the embeddings were not scaled."""
    if not model.options.get("position_encoding"):
        return False
    if _POSITION_TABLE not in model.tensors:
        return True
    table = read_tensors({"": model.tensors[_POSITION_TABLE]})[""]  # [position, 1, width]
    return not math.isclose(table[1, 0, 1], math.cos(1), abs_tol=0.002)
