"""The models that are trained from raw text: which suits a corpus and a device, and for how long."""

import abc
import math
from dataclasses import dataclass
from typing import Any

from onmt_postens.training.raw_corpus import CorpusSize

#: Measured on one core of a 2.0 GHz Intel Xeon; docs/results.md has the runs.
_CPU_OPERATIONS_A_SECOND = 15e9
#: Guesses: no training has run on a GPU.
_GPU_OPERATIONS_A_SECOND, _GPU_SECONDS_A_STEP = 10e12, 0.05
_START_SECONDS = 10
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 30


@dataclass(frozen=True)
class Design(abc.ABC):
    layers: int
    width: int
    #: For 50,000 pairs. A hundred times the pairs get a tenth of the epochs.
    usual_epochs: int

    def epochs(self, size: CorpusSize) -> int:
        return min(
            max(round(self.usual_epochs * math.sqrt(50_000 / size.pairs)), _FEWEST_EPOCHS), _MOST_EPOCHS
        )

    def options(self, size: CorpusSize, epochs: int) -> dict[str, Any]:
        """A training config for the host, without its files."""
        epoch = self._epoch_steps(size)
        return {
            "layers": self.layers,
            "hidden_size": self.width,
            "word_vec_size": self.width,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "optim": "adam",
            "adam_beta2": 0.98,
            "normalization": "tokens",
            "train_steps": epochs * epoch,
            **self._own_options(epochs * epoch),
            "valid_steps": epoch,
            "save_checkpoint_steps": epoch,
            "bucket_size": 20_000,
            "num_workers": 0,
        }

    def seconds(self, size: CorpusSize, epochs: int, on_gpu: bool) -> float:
        """About how long one model trains."""
        a_source_piece, a_target_piece = self._weights_used()
        a_target_piece += self.width * size.vocabulary
        # A weight is multiplied and added once forwards, and twice backwards.
        operations = 6 * epochs * (a_source_piece * size.source_pieces + a_target_piece * size.target_pieces)
        if not on_gpu:
            return _START_SECONDS + operations / _CPU_OPERATIONS_A_SECOND
        waiting = epochs * self._epoch_steps(size) * _GPU_SECONDS_A_STEP
        return _START_SECONDS + waiting + operations / _GPU_OPERATIONS_A_SECOND

    @abc.abstractmethod
    def describe(self) -> str: ...

    @abc.abstractmethod
    def _epoch_steps(self, size: CorpusSize) -> int: ...

    @abc.abstractmethod
    def _own_options(self, steps: int) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _weights_used(self) -> tuple[int, int]:
        """For each source piece and for each target piece, without the output layer."""


class Lstm(Design):
    _BATCH_PAIRS = 64

    def describe(self) -> str:
        return f"a bi-LSTM of {self.layers} x {self.width} units"

    def _epoch_steps(self, size: CorpusSize) -> int:
        return math.ceil(size.pairs / self._BATCH_PAIRS)

    def _own_options(self, steps: int) -> dict[str, Any]:
        is_narrow = self.width <= 128
        return {
            "encoder_type": "brnn",
            "dropout": [0.15 if is_narrow else 0.25],
            "param_init": 0.2 if is_narrow else 0.1,
            "learning_rate": 0.005 if is_narrow else 0.003,
            "max_grad_norm": 1,
            "batch_size": self._BATCH_PAIRS,
            # The rate is halved three times, in the last third.
            "learning_rate_decay": 0.5,
            "start_decay_steps": 2 * steps // 3 + 1,
            "decay_steps": math.ceil(steps / 9),
        }

    def _weights_used(self) -> tuple[int, int]:
        return 6 * self.layers * self.width**2, (8 * self.layers + 7) * self.width**2


class Transformer(Design):
    _BATCH_PIECES = 4096

    def describe(self) -> str:
        return f"a Transformer of {self.layers} + {self.layers} layers and {self.width} units"

    def _epoch_steps(self, size: CorpusSize) -> int:
        return math.ceil(max(size.source_pieces, size.target_pieces + 2 * size.pairs) / self._BATCH_PIECES)

    def _own_options(self, steps: int) -> dict[str, Any]:
        warmup = min(4000, math.ceil(steps / 5))
        highest_rate = 0.5 / self.width
        return {
            "encoder_type": "transformer",
            "decoder_type": "transformer",
            "position_encoding": True,
            "heads": self.width // 64,
            "transformer_ff": 4 * self.width,
            "dropout": [0.2],
            "attention_dropout": [0.1],
            "label_smoothing": 0.1,
            "param_init": 0,
            "param_init_glorot": True,
            "decay_method": "noam",
            "warmup_steps": warmup,
            "learning_rate": round(highest_rate * math.sqrt(self.width * warmup), 4),
            "max_grad_norm": 0,
            "batch_type": "tokens",
            "batch_size": self._BATCH_PIECES,
        }

    def _weights_used(self) -> tuple[int, int]:
        return 14 * self.layers * self.width**2, 14 * self.layers * self.width**2


DESIGNS: dict[str, Design] = {
    "lstm-128": Lstm(layers=1, width=128, usual_epochs=4),
    "lstm-256": Lstm(layers=1, width=256, usual_epochs=10),
    "transformer-256": Transformer(layers=3, width=256, usual_epochs=60),
    "transformer-512": Transformer(layers=6, width=512, usual_epochs=90),
}


def fitting_design(size: CorpusSize, on_gpu: bool) -> str:
    """A Transformer needs more pairs than an LSTM does, and more steps than a CPU has time for."""
    if not on_gpu:
        return "lstm-128" if size.pairs < 200_000 else "lstm-256"
    if size.pairs < 100_000:
        return "lstm-256"
    return "transformer-256" if size.pairs < 1_000_000 else "transformer-512"
