"""Our engines' speed on the device, beside the stock command's. The weights are random."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from onmt_postens.files.lines import read_lines
from tests.gpu import decoding, models
from tests.gpu.trials import Failure, Row, Trial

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
        lstm, transformer, fast = self._scale.lstm, self._scale.transformer, {"speed": "fast"}
        # It takes a Transformer from CTranslate2. Those go without: random weights all but never end a line.
        held = {"min_length": lstm.length}
        rivals: list[tuple[Shape, str, Callable[..., Row]]] = [
            *((lstm, f"stock, batch {size}", partial(self._stock, size, held)) for size in _STOCK_BATCHES),
            (lstm, "exact", partial(self._ours, decoding.LSTM, 1, held)),
            (lstm, "fast", partial(self._ours, decoding.LSTM, 1, held | fast)),
            (lstm, "ten stacked, exact", partial(self._ours, decoding.LSTM, _STACKED, held)),
            (lstm, "ten stacked, fast", partial(self._ours, decoding.LSTM, _STACKED, held | fast)),
            *((transformer, f"stock, batch {n}", partial(self._stock, n, {})) for n in _STOCK_BATCHES),
            (transformer, "exact, CTranslate2", partial(self._ours, decoding.CTRANSLATE2, 1, {})),
            (
                transformer,
                "exact, our decoder",
                partial(self._ours, decoding.TRANSFORMER, 1, {"min_length": transformer.length}),
            ),
            (
                transformer,
                "fast, CTranslate2",
                partial(self._ours, decoding.CTRANSLATE2, 1, fast | {"engine": "ctranslate2"}),
            ),
        ]
        return (Trial(f"{shape.name}: {name}", partial(work, shape)) for shape, name, work in rivals)

    def _stock(self, batch_size: int, options: Mapping[str, Any], shape: Shape, device: str) -> Row:
        from tests.gpu.stock import stock_command

        flags = {**_SEARCH, **options, "max_length": shape.length, "batch_size": batch_size}
        flags |= {"model": self._checkpoint(shape), "src": self._sources, "output": self._folder / "output"}
        return _timed(stock_command(flags, device), shape) | {"members": 0}

    def _ours(self, engine: str, count: int, options: Mapping[str, Any], shape: Shape, device: str) -> Row:
        # Each member loads its own copy of the one file.
        paths = [self._folder / f"{shape.name} {number}.pt" for number in range(count)]
        for path in paths:
            if not path.exists():
                path.hardlink_to(self._checkpoint(shape))  # A symbolic link would count once.
        sources, search = list(read_lines(self._sources)), {**_SEARCH, **options, "max_length": shape.length}
        search["replace_unk"] = False  # As in the stock command.
        with decoding.ensemble_on(engine, device, paths, search) as ensemble:
            row = _timed(lambda: [line[0].text for line in ensemble.candidates(sources)], shape)
        return row | {"members": count, "speed": options.get("speed")}

    def _checkpoint(self, shape: Shape) -> Path:
        """By one idle step of the trainer, on the CPU: no fault of the device's must stand in the way."""
        from onmt_postens.host.training import host_options, train

        path = self._folder / f"{shape.name}_step_1.pt"
        if not path.exists():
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
