"""Scorers that run a pretrained model. Their networks, and torch, are loaded only for a score that is new."""

import abc
import functools
import importlib.util
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from onmt_postens.errors import InputError
from onmt_postens.files.digests import content_digest
from onmt_postens.files.pretrained import MODEL_OPTIONS, Pretrained, brief, torch_device
from onmt_postens.scorers.bertscore_layers import tuned_layer
from onmt_postens.scorers.costly import CostlyScorer
from onmt_postens.scorers.scorer import Line
from onmt_postens.scorers.settings import RougeSettings

_COMET_WEIGHTS = "checkpoints/model.ckpt"


class ModelScorer(CostlyScorer):
    needs_argument = "MODEL"
    options = MODEL_OPTIONS
    #: The extra that it needs, a package of that extra, and a file that each of its models has.
    extra: ClassVar[tuple[str, str]] = ("hf", "transformers")
    first_file: ClassVar[str] = "config.json"

    def __init__(self, argument: str | None, given: Mapping[str, Any], markup: RougeSettings) -> None:
        """It checks what it can now, since its first score may come after hours of decoding."""
        super().__init__(argument, given, markup)
        extra, package = self.extra
        if not all(map(importlib.util.find_spec, ["torch", package])):
            raise InputError(f"{self.name} needs an extra: pip install 'onmt_postens[{extra}]'")
        self.model = Pretrained.find(os.path.expanduser(str(argument)), first_file=self.first_file)
        if not self.model.holds(self.first_file):
            raise InputError(f"{argument} has no {self.first_file}, so it is no model for {self.name}.")
        self.check()
        self.is_fast = given.get("speed") == "fast"
        self.device = torch_device(given.get("device"))
        self._lock = threading.Lock()

    def check(self) -> None:
        """Refuses a model that will not do."""
        self.model.require_no_code()

    @abc.abstractmethod
    def load(self) -> Any:
        """An object with `rate`."""

    def identity(self) -> object:
        return [self._version, self.is_fast]

    def rate(self, texts: Sequence[str], lines: Sequence[Line]) -> Iterator[tuple[int, float]]:
        with self._lock:  # A tokenizer serves one thread at a time.
            yield from self._network.rate(texts, lines)

    def signature(self, fields: Mapping[str, object]) -> str:
        return super().signature({**fields, "revision": self._version[:8]})

    def files(self) -> list[Path]:
        """Those of a model in a folder."""
        return sorted(filter(Path.is_file, Path(self.model.name).iterdir()))

    @functools.cached_property
    def _version(self) -> str:
        return self.model.revision or content_digest(*self.files())

    @functools.cached_property
    def _network(self) -> Any:
        return self.load()


class Likelihood(ModelScorer):
    """The mean log-probability of the text's tokens, given the source."""

    name, title = "likelihood", "Likelihood"
    needs_references = False

    def check(self) -> None:
        super().check()
        self.needs_source = bool(self.model.read("config.json").get("is_encoder_decoder"))

    def load(self) -> Any:
        from onmt_postens.scorers.networks.likelihood import likelihood_network

        return likelihood_network(self.model, self.device, self.is_fast)


class Classifier(ModelScorer):
    """A reward model's or a cross-encoder's score for the source and the text, or for the text alone."""

    name, title = "classifier", "Classifier"
    needs_references = False

    def load(self) -> Any:
        from onmt_postens.scorers.networks.classifier import ClassifierNetwork

        return ClassifierNetwork(self.model, self.device, self.is_fast)


class BertScore(ModelScorer):
    """Of several references, the best counts."""

    name, title = "bertscore", "BERTScore"
    reads_source = False

    def identity(self) -> object:
        return [super().identity(), tuned_layer(self.model.name)]

    def load(self) -> Any:
        from onmt_postens.scorers.networks.bertscore import BertScoreNetwork

        return BertScoreNetwork(self.model, self.device, self.is_fast, tuned_layer(self.model.name))


class Comet(ModelScorer):
    """Over several references, the mean."""

    name, title = "comet", "COMET"
    needs_source = True
    extra = ("comet", "comet")
    first_file = "hparams.yaml"

    def check(self) -> None:
        from onmt_postens.files.yaml_files import read_yaml

        self._stated = read_yaml(self._path(self.first_file))
        kind = self._stated.get("class_identifier") if isinstance(self._stated, dict) else None
        if kind != "regression_metric":
            raise InputError(
                f"{self.model.name} is of the class {kind}; comet takes a regression_metric, "
                "such as Unbabel/wmt22-comet-da."
            )

    def files(self) -> list[Path]:
        return [Path(self._path(file)) for file in (self.first_file, _COMET_WEIGHTS)]

    def load(self) -> Any:
        from onmt_postens.scorers.networks.comet import CometNetwork

        return CometNetwork(self._path(_COMET_WEIGHTS), self._stated, self.device, self.is_fast)

    def _path(self, file: str) -> str:
        try:
            path = self.model.fetch(file)
        except OSError as error:
            raise InputError(f"{self.model.name}: cannot fetch its {file} ({brief(error)}).") from error
        if path is None:
            raise InputError(f"{self.model.name} has no {file}, so it is no model for comet.")
        return path
