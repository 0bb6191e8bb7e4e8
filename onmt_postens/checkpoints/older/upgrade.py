"""Tells the older layouts apart, and takes each through the steps to today's."""

from collections.abc import Callable
from typing import Any

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.older import vocabularies
from onmt_postens.checkpoints.older.limits import has_early_position_encoding, unusable_option
from onmt_postens.checkpoints.older.steps import STEPS, Model
from onmt_postens.checkpoints.tensors import Tensor
from onmt_postens.checkpoints.unpickling import StandIn
from onmt_postens.errors import InputError

MID_2017, RELEASE_0, RELEASE_1, RELEASE_2 = (
    f"OpenNMT-py {name}" for name in ("of mid-2017", "0.x", "1.x", "2.x")
)
_VOCABULARY_READERS: dict[str, Callable[[Any], vocabularies.OlderVocabularies]] = {
    MID_2017: vocabularies.from_dicts,
    RELEASE_0: vocabularies.from_named_vocabs,
    RELEASE_1: vocabularies.from_fields,
    RELEASE_2: vocabularies.from_fields,
}


def upgraded(path: str, content: dict[str, Any], tensors: dict[str, Tensor]) -> Checkpoint:
    stored = vars(content["opt"])
    # A name that stands alone, such as torch.float16, is read as a stand-in's class.
    options = {name: value for name, value in stored.items() if not isinstance(value, StandIn | type)}
    release = _release(content, options)
    model = Model(options, tensors)

    def refusal(option: str) -> InputError:
        return InputError(
            f"{path}: comes from {release} and has {option}, which cannot be carried over. Decode with the "
            "release that trained it, and give the output files to `onmt_postens select`."
        )

    try:
        for step in STEPS:
            step(model)
        if option := unusable_option(model):
            raise refusal(option)
        if release in (MID_2017, RELEASE_0) and has_early_position_encoding(model):
            raise refusal("position_encoding, as it was before March 2018")
        vocab, rules, target_features = _VOCABULARY_READERS[release](content.get("vocab") or content["dicts"])
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise refusal(f"a layout that is unknown here ({type(error).__name__}: {error})") from error
    if target_features:
        raise refusal("target features")
    vocab |= {"data_task": options["model_task"], "decoder_start_token": "<s>"}
    return Checkpoint(path, options, vocab, model.tensors, release, (path,), rules)


def _release(content: dict[str, Any], options: dict[str, Any]) -> str:
    if "vocab" not in content:
        return MID_2017
    if isinstance(content["vocab"], list):
        return RELEASE_0
    return RELEASE_2 if "transforms" in options else RELEASE_1
