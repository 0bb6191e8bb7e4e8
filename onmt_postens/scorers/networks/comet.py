"""COMET, by the unbabel-comet package's network. Our own reader opens the checkpoint, which is a pickle."""

import inspect
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from onmt_postens.checkpoints.tensors import read_tensors
from onmt_postens.checkpoints.torch_file import read_torch_file
from onmt_postens.errors import InputError
from onmt_postens.files.pretrained import Pretrained, brief
from onmt_postens.scorers.networks.network import Tokens, use_onednn
from onmt_postens.scorers.networks.paired import PairedNetwork

#: The pairs that the estimator takes at a time.
_MOST_PAIRS = 4096


class CometNetwork(PairedNetwork):
    def __init__(self, path: str, stated: Mapping[str, Any], device: str | None, is_fast: bool) -> None:
        """`stated` is its hparams.yaml. As in the package, the checkpoint's own settings come first."""
        checkpoint, kind = read_torch_file(path), _regression_metric()
        try:
            settings = {**stated, **checkpoint.content["hyper_parameters"], "load_pretrained_weights": False}
            if stated.get("layer_transformation") == "sparsemax_patch":
                settings["layer_transformation"] = "softmax"
            encoder = Pretrained.find(settings["pretrained_model"])
            encoder.require_no_code()
            super().__init__(encoder, device, is_fast)
            model = kind(
                **{key: settings[key] for key in inspect.signature(kind).parameters if key in settings}
            )
            stored = {
                name: checkpoint.tensor(each) for name, each in checkpoint.content["state_dict"].items()
            }
            weights = {name: torch.from_numpy(each) for name, each in read_tensors(stored).items()}
            missing = set(model.load_state_dict(weights, strict=False).missing_keys)
        except InputError:
            raise
        except Exception as error:  # The package raises plain ones.
            raise InputError(f"{path}: is no COMET checkpoint ({brief(error)[:200]}).") from error
        if missing := missing & dict(model.named_parameters()).keys():
            raise InputError(f"{path}: has no weights for {min(missing)}.")
        self._model = model.eval().to(self.device)
        self.ready(model.encoder)  # The estimator keeps float32, or close scores would tie.
        use_onednn(model.estimator, self.device)

    def tokens(self, texts: list[str]) -> list[Tokens]:
        encoder = self._model.encoder
        return encoder.tokenizer(texts, truncation=True, max_length=encoder.max_positions - 2)["input_ids"]

    def encodings(self, tokens: Any, is_real: Any) -> Sequence[Any]:
        return self._model.get_sentence_embedding(tokens, is_real.long()).float()

    def compare(self, texts: list[Any], references: list[Any], source: Any) -> Any:
        rows, columns = torch.stack(texts), torch.stack(references)
        scores = []
        for own in rows.split(max(1, _MOST_PAIRS // len(columns))):
            each = own.repeat_interleave(len(columns), 0)
            scores.append(
                self._model.estimate(source.expand_as(each), each, columns.repeat(len(own), 1)).score
            )
        return torch.cat(scores).view(len(rows), len(columns))

    def combined(self, scores: np.ndarray) -> np.ndarray:
        return scores.mean(1)


def _regression_metric() -> Any:
    """The package sets up the root logger, which would print each of our messages twice."""
    logging.root.addHandler(guard := logging.NullHandler())
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "pkg_resources is deprecated")
            from comet.models import RegressionMetric
    except ImportError as error:
        raise InputError(
            f"comet cannot be imported ({brief(error)}): pip install 'onmt_postens[comet]'"
        ) from error
    finally:
        logging.root.removeHandler(guard)
    return RegressionMetric
