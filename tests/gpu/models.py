"""The models that the check trains on a synthetic corpus, and the trials of that training."""

import math
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from onmt_postens.files.lines import aligned_lines
from onmt_postens.installation import has_host
from onmt_postens.runtime.pool import Machine
from onmt_postens.training.corpus import Corpus, prepare_corpus
from onmt_postens.training.families import plan_family
from onmt_postens.training.recipe import HOST_DEFAULTS, read_options, read_recipe
from onmt_postens.training.records import require_space
from onmt_postens.training.runs import Training
from onmt_postens.training.synthetic import write_synthetic_corpus
from tests.gpu.trials import NEEDS_HOST, Failure, Row, Trial
from tests.gpu.untrained import write_untrained

#: One run's checkpoints differ enough, and take a third of the time of three runs.
CHECKPOINTS = 3
#: Of a small model. It is stopped at the first, and resumed for the others.
_SAVED_STEPS = (60, 80, 100)
#: Fewer than the corpus has, so that outputs hold unknown words.
_SMALL_VOCABULARY = 62
_SMALL_SIZES = {"hidden_size": 64, "word_vec_size": 64}
#: Percentages of word accuracy. Guessing the commonest word, the end mark, is right 14% of the time.
_LEAST_SMALL_ACCURACY, _ACCURACY_TOLERANCE = 25, 2

TRANSFORMER = {
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    "position_encoding": True,
    "param_init": 0,
    "param_init_glorot": True,
}
_SMALL_TRANSFORMER = TRANSFORMER | {"heads": 4, "transformer_ff": 128, "learning_rate": 0.005}
#: Between them they take each of the host's paths that has a fault on a GPU.
SMALL_MODELS: dict[str, dict[str, Any]] = {
    "LSTM": {},
    "LSTM without input feeding": {"input_feed": 0},
    "GRU": {"rnn_type": "GRU", "input_feed": 0, "global_attention": "mlp"},
    # With copy attention the trainer mixes up a batch's lines, and its accuracy with them.
    "copying LSTM": {"copy_attn": True, "valid_batch_size": 1, "layers": 1, "brnn_merge": "sum"},
    "Transformer": _SMALL_TRANSFORMER,
    "relative Transformer": _SMALL_TRANSFORMER | {"position_encoding": False, "max_relative_positions": 8},
    "language model": {"encoder_type": "rnn", "global_attention": "none", "input_feed": 0},
}


def synthetic_corpus(folder: Path, unused_words: int = 0, **pairs: int) -> Corpus:
    """Words that never occur give the layers their real sizes."""
    write_synthetic_corpus(folder / "synthetic", **pairs)
    corpus = prepare_corpus(folder / "synthetic", folder / "data")
    for kind in ("src", "tgt", "shared"):
        with (corpus.folder / f"vocab.{kind}").open("a", encoding="utf-8") as stream:
            stream.writelines(f"unused{number}\t1\n" for number in range(unused_words))
    return corpus


def trainer_options(corpus: Corpus, words: int, prefix: str = "") -> dict[str, Any]:
    """Those that all the check's own models share. The prefix "lm." takes the language model's files."""
    data = {
        name: {f"path_{side}": str(corpus.folder / f"{prefix}{split}.{side}") for side in ("src", "tgt")}
        for name, split in (("corpus_1", "train"), ("valid", "valid"))
    }
    return {
        "data": data,
        "src_vocab": str(corpus.folder / "vocab.shared"),
        "share_vocab": True,
        "src_vocab_size": words,
        "tgt_vocab_size": words,
        "vocab_size_multiple": 1,
        "encoder_type": "brnn",
        "layers": 2,
        "bucket_size": corpus.pairs["train"],
        "num_workers": 0,
        "seed": 1,
    }


class SmallModels:
    """Each learns the corpus in seconds, so that its outputs are seldom tied."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.corpus = synthetic_corpus(folder)

    def trials(self) -> Iterator[Trial]:
        return (Trial(f"A small {name}", partial(self._trial, name), NEEDS_HOST) for name in SMALL_MODELS)

    def checkpoints(self, name: str) -> list[Path]:
        """The last first. If the device did not train them the CPU does, so that decoding is still tried."""
        if not has_host():
            for seed, path in enumerate(self._paths(name)):
                write_untrained(path, self.corpus, _SMALL_VOCABULARY, _SMALL_SIZES | SMALL_MODELS[name], seed)
        elif not self._paths(name)[-1].exists():
            self._train(name, "cpu")
        return self._paths(name)[::-1]

    def _paths(self, name: str) -> list[Path]:
        return [self._folder / f"{name}_step_{step}.pt" for step in _SAVED_STEPS]

    def _trial(self, name: str, device: str) -> Row:
        last, started = self._paths(name)[-1], time.perf_counter()
        try:
            accuracy, validation = self._train(name, device)
            row = {"steps": _SAVED_STEPS[-1], "seconds": time.perf_counter() - started}
            return row | _judged(last, validation, accuracy, _LEAST_SMALL_ACCURACY)
        except Exception:
            last.unlink(missing_ok=True)
            raise

    def _train(self, name: str, device: str) -> tuple[float, list[Path]]:
        """The trainer's word accuracy, and the files that it is of."""
        from onmt_postens.host.training import host_options, train

        options = trainer_options(self.corpus, _SMALL_VOCABULARY, "lm." if name == "language model" else "")
        options |= _SMALL_SIZES | {"dropout": [0.1], "param_init": 0.3}
        options |= {"optim": "adam", "learning_rate": 0.01, "normalization": "tokens", "batch_size": 32}
        options |= {"save_model": str(self._folder / name), "valid_steps": _SAVED_STEPS[-1]}
        options |= {"save_checkpoint_steps": _SAVED_STEPS[1] - _SAVED_STEPS[0]}
        options = host_options(options | SMALL_MODELS[name], device)
        accuracies: list[float] = []
        for steps, resumed in ((_SAVED_STEPS[0], None), (_SAVED_STEPS[-1], self._paths(name)[0])):
            train(options | {"train_steps": steps}, resumed, lambda _, value: accuracies.append(value))
        return accuracies[-1], list(options["data"]["valid"].values())


class PresetModel:
    """A preset's model at its full size, trained as `onmt_postens train` does."""

    def __init__(self, preset: Path, steps: int, folder: Path) -> None:
        self.name, self._folder = preset.resolve().name, folder
        self.decoding = read_options(preset / "translate.yaml")
        self.decoding.pop("tokenizer", None)  # It is for selection, which EnsSum has none of.
        options = HOST_DEFAULTS | read_options(preset / "train.yaml")
        words = max(int(options.get(f"{side}_vocab_size", 0)) for side in ("src", "tgt"))
        pairs = math.ceil(steps / CHECKPOINTS) * int(options["batch_size"])
        self.corpus = synthetic_corpus(folder, words, train=pairs)
        recipe = read_recipe(preset / "train.yaml", self.corpus.folder, CHECKPOINTS)
        self._members = plan_family("Self", recipe, CHECKPOINTS)

    def trial(self) -> Trial:
        return Trial(f"The preset {self.name}", self._train, NEEDS_HOST)

    def checkpoints(self) -> list[Path]:
        """None unless it has been trained."""
        return sorted(self._folder.glob("Self/*.pt"))

    def _train(self, device: str) -> Row:
        training, machine = Training(self._folder, self._members), Machine((device,))
        require_space(self._folder, training.disk_needed(machine))
        started = time.perf_counter()
        try:
            training.finish(machine)
        finally:
            for path in self._folder.glob("runs/*/train.log"):  # The folder does not outlast the check.
                print(path.read_text(encoding="utf-8"))
        row = {"steps": self._members[0].run.options["train_steps"], "seconds": time.perf_counter() - started}
        last = training.publish("Self", self._members)[-1]
        files = [self.corpus.folder / f"valid.{side}" for side in ("src", "tgt")]
        return row | _judged(last.path, files, last.accuracy, least=1)


def _judged(path: Path, validation: list[Path], accuracy: float, least: float) -> Row:
    """The trainer's accuracy on the device must be what the CPU finds from the saved weights."""
    from onmt_postens.host.scoring import word_accuracy

    on_cpu = word_accuracy(path, [(source, target) for source, target in aligned_lines(validation)])
    if abs(accuracy - on_cpu) > _ACCURACY_TOLERANCE:
        raise Failure(f"the trainer found a word accuracy of {accuracy:.1f}%, and the CPU {on_cpu:.1f}%")
    if accuracy < least:
        raise Failure(f"it did not learn: its word accuracy is {accuracy:.1f}%")
    return {"accuracy": accuracy, "accuracy_on_cpu": on_cpu}
