"""Reads a Hugging Face model's config, stored settings and weights, once its files are known to be safe."""

import functools
import importlib.util
import os
from pathlib import Path
from typing import Any

from onmt_postens.errors import InputError, first_few
from onmt_postens.files.pretrained import Pretrained, brief


def pinned_model(model: Pretrained) -> Pretrained:
    """With the folder's absolute path, or the hub's commit; and safe to load."""
    if not importlib.util.find_spec("transformers"):
        raise InputError("a Hugging Face member needs an extra: pip install 'onmt_postens[hf]'")
    if not os.path.isdir(model.name):
        model = Pretrained.find(model.name, model.revision)
    elif model.revision:
        raise InputError(f"{model.name} is a folder, which has no `revision:`; leave it out.")
    else:
        model = Pretrained(os.path.abspath(model.name))
    _require_safe_files(model)
    return model


def files_of(model: Pretrained) -> list[str]:
    return [] if model.revision else [str(file) for file in Path(model.name).iterdir() if file.is_file()]


def _require_safe_files(model: Pretrained) -> None:
    """From the raw JSON, since transformers can run code while it loads a config."""
    from transformers.models.auto import modeling_auto as auto

    config = model.read("config.json")
    kind = config.get("model_type") if isinstance(config, dict) else None
    kinds = [*auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, *auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES]
    if kind and kind not in kinds:
        raise _wrong_kind(model.name, kind)
    model.require_no_code()


def _wrong_kind(model: str, kind: str) -> InputError:
    return InputError(
        f"{model} is a {kind} model; a member must be sequence-to-sequence, like T5, or causal, like Llama, "
        "and of a kind that the installed transformers knows."
    )


def stored_options(model: Pretrained) -> Any:
    """The defaults for `generate` that come with the model. An older one has them in its config."""
    from transformers import GenerationConfig

    if model.read("generation_config.json"):
        return GenerationConfig.from_pretrained(model.name, revision=model.revision or "main")
    return GenerationConfig.from_model_config(config_of(model))


@functools.cache
def parameter_count(model: Pretrained) -> int:
    """Found without reading them."""
    import torch

    with torch.device("meta"):
        return _model_class(model).from_config(config_of(model), trust_remote_code=False).num_parameters()


def config_of(model: Pretrained) -> Any:
    from transformers import AutoConfig

    return loaded(AutoConfig, model)


def target_words(config: Any) -> int:
    return getattr(config, "decoder_vocab_size", None) or config.vocab_size


def network_of(model: Pretrained) -> Any:
    import transformers

    # From version 5, the default is the stored type.
    as_float = {} if transformers.__version__.startswith("4.") else {"dtype": "float32"}
    network, report = loaded(_model_class(model), model, output_loading_info=True, **as_float)
    if missing := sorted(dict(network.named_parameters()).keys() & report["missing_keys"]):
        raise InputError(f"{model.name} has no weights for {first_few(missing)}, which would be random.")
    return network


def _model_class(model: Pretrained) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    return AutoModelForCausalLM if is_causal(model) else AutoModelForSeq2SeqLM


def is_causal(model: Pretrained) -> bool:
    """If not, it is sequence-to-sequence. Any other kind is an InputError."""
    import transformers

    config = config_of(model)
    if type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        return False
    # The library would run BERT, and Whisper's decoder, as causal models too.
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_decoder
    if (
        type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        or is_encoder
        or config.is_encoder_decoder
    ):
        raise _wrong_kind(model.name, config.model_type)
    return True


def loaded(kind: Any, model: Pretrained, **options: Any) -> Any:
    try:
        return kind.from_pretrained(
            model.name, revision=model.revision or "main", trust_remote_code=False, **options
        )
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{model.name}: cannot be loaded ({brief(error)}).") from error
