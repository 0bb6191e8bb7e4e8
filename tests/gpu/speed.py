"""Our engines' speed on the device, beside the stock command's. The weights are random."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from onmt_postens.files.lines import read_lines
from onmt_postens.installation import has_host
from tests.gpu import decoding, models
from tests.gpu.trials import NEEDS_HOST, Failure, Row, Trial
from tests.gpu.untrained import write_untrained

#: The median then leaves out the first, which loads a GPU's kernels.
ROUNDS = 3
_STACKED = 10
#: The usual one, and one that keeps a GPU busier.
_STOCK_BATCHES = (32, 256)
_SEARCH = {"beam_size": 5, "max_length_ratio": 0, "length_penalty": "none"}


@dataclass(frozen=True)
class Shape:
    name: str
    words: int
    #: The trainer's.
    options: Mapping[str, Any]
    #: Of every output.
    length: int

    def search(self) -> dict[str, Any]:
        return _SEARCH | {"min_length": self.length, "max_length": self.length}


@dataclass(frozen=True)
class Scale:
    lstm: Shape
    transformer: Shape
    lines: int


def _transformer(layers: int, width: int) -> dict[str, Any]:
    sizes = {"layers": layers, "hidden_size": width, "word_vec_size": width, "transformer_ff": 4 * width}
    return models.TRANSFORMER | sizes | {"heads": 8}


FULL = Scale(
    Shape("The paper's LSTM", 50_004, {"hidden_size": 500, "word_vec_size": 500}, 10),
    Shape("Transformer-base", 32_000, _transformer(6, 512), 25),
    lines=512,
)
#: For a rehearsal. The benchmarks measure a CPU.
TINY = Scale(
    Shape("A tiny LSTM", 1000, {"hidden_size": 32, "word_vec_size": 32}, 4),
    Shape("A tiny Transformer", 1000, _transformer(1, 32), 4),
    lines=8,
)


class Race:
    def __init__(self, scale: Scale, folder: Path) -> None:
        self._scale, self._folder = scale, folder
        words = max(scale.lstm.words, scale.transformer.words)
        self._corpus = models.synthetic_corpus(folder, words, train=100, test=scale.lines)
        self._sources = self._corpus.folder / "test.src"

    def trials(self) -> Iterator[Trial]:
        for shape, engine in (
            (self._scale.lstm, decoding.LSTM),
            (self._scale.transformer, decoding.TRANSFORMER),
        ):
            for size in _STOCK_BATCHES:
                yield Trial(
                    f"{shape.name}: stock, batch {size}", partial(self._stock, size, shape), NEEDS_HOST
                )
            stacks = {"": 1, "ten stacked, ": _STACKED} if engine == decoding.LSTM else {"": 1}
            for (title, count), speed in itertools.product(stacks.items(), ("exact", "fast")):
                yield Trial(f"{shape.name}: {title}{speed}", partial(self._ours, engine, count, speed, shape))

    def _stock(self, batch_size: int, shape: Shape, device: str) -> Row:
        from tests.gpu.stock import stock_command

        flags = shape.search() | {"batch_size": batch_size}
        flags |= {"model": self._checkpoint(shape), "src": self._sources, "output": self._folder / "output"}
        return _timed(stock_command(flags, device), shape) | {"members": 0}

    def _ours(self, engine: str, count: int, speed: str, shape: Shape, device: str) -> Row:
        # Each member loads its own copy of the one file.
        paths = [self._folder / f"{shape.name} {number}.pt" for number in range(count)]
        for path in paths:
            if not path.exists():
                path.hardlink_to(self._checkpoint(shape))  # A symbolic link would count once.
        sources = list(read_lines(self._sources))
        search = shape.search() | {
            "speed": speed,
            "replace_unk": False,
        }  # The stock command does not replace.
        with decoding.ensemble_on(engine, device, paths, search) as ensemble:
            row = _timed(lambda: [line[0].text for line in ensemble.candidates(sources)], shape)
        return row | {"members": count, "speed": speed}

    def _checkpoint(self, shape: Shape) -> Path:
        """By one idle step of the trainer, on the CPU: no fault of the device's must stand in the way."""
        path = self._folder / f"{shape.name}_step_1.pt"
        if not path.exists() and not has_host():
            write_untrained(path, self._corpus, shape.words, shape.options, 1)
        elif not path.exists():
            from onmt_postens.host.training import host_options, train

            options = models.trainer_options(self._corpus, shape.words) | dict(shape.options)
            options |= {"train_steps": 1, "batch_size": 1, "learning_rate": 1e-9}
            options |= {"save_model": str(self._folder / shape.name), "save_checkpoint_steps": 1}
            train(host_options(options, "cpu"), None, lambda *_: None)
        return path


def with_ratios(rows: Iterable[Row]) -> list[Row]:
    """Adds each one's speed over the stock command's best, and a stack's cost over a single model's."""
    rows = list(rows)
    timed = [row for row in rows if "milliseconds" in row]
    for row in timed:
        peers = [each for each in timed if each["model"] == row["model"]]
        if stock := [each["milliseconds"] for each in peers if not each["members"]]:
            row["against_stock"] = max(1, row["members"]) * min(stock) / row["milliseconds"]
        single = [each for each in peers if each["members"] == 1 and each["speed"] == row.get("speed")]
        if row["members"] > 1 and single:
            row["against_one"] = row["milliseconds"] / single[0]["milliseconds"]
    return rows


def _timed(decode: Callable[[], Sequence[str]], shape: Shape) -> Row:
    seconds = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        texts = decode()
        seconds.append(time.perf_counter() - started)
    length = statistics.fmean(len(text.split()) for text in texts)
    if length < 0.9 * shape.length:
        raise Failure(f"it wrote {length:.1f} words a line and not {shape.length}, so its time says nothing")
    return {"model": shape.name, "milliseconds": 1000 * statistics.median(seconds) / len(texts)}
