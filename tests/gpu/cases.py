"""The searches that are tried on the device."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from onmt_postens.files.lines import read_lines
from onmt_postens.training.corpus import Corpus
from tests.gpu.agreement import EXACT, ROUNDED, against_each_alone, against_the_cpu
from tests.gpu.decoding import CTRANSLATE2, HOST, LSTM, TRANSFORMER
from tests.gpu.models import CHECKPOINTS, SMALL_MODELS, PresetModel, SmallModels
from tests.gpu.trials import Row, Trial

#: The preset's model gets fewer, because the paper's is slow on a CPU.
SMALL_LINES, PRESET_LINES = 40, 20
_SEARCH = {"max_length": 12, "length_penalty": "none", "replace_unk": True}

_ON_HOST, _FAST = {"engine": "host"}, {"speed": "fast"}
_SUM, _MUL = {"method": "EnsSum"}, {"method": "EnsMul"}
#: CTranslate2's search would differ under it, so that a Transformer goes to our decoder.
_PENALTY = {"length_penalty": "avg"}
_LSTMS, _TRANSFORMERS = ("LSTM",) * CHECKPOINTS, ("Transformer",) * CHECKPOINTS
_UNLIKE = ("GRU", "Transformer", "copying LSTM")
_HOSTS_OWN = {"block_ngram_repeat": 2, "coverage_penalty": "wu", "beta": 0.2, "length_penalty": "wu"}


@dataclass(frozen=True)
class Case:
    title: str
    engine: str
    #: Of `SMALL_MODELS`. A name that comes again is an earlier checkpoint.
    models: tuple[str, ...]
    #: `Ensemble`'s. An "lm" is one of `SMALL_MODELS` too.
    options: Mapping[str, Any] = field(default_factory=dict)
    judge: Callable[..., Row] = against_the_cpu


CASES = [
    *(Case(f"Host: {name}", HOST, (name,), _ON_HOST) for name in SMALL_MODELS if name != "language model"),
    Case("Host: coverage and n-gram blocking", HOST, ("LSTM",), _ON_HOST | _HOSTS_OWN),
    Case("Host: greedy search", HOST, ("Transformer",), _ON_HOST | {"beam_size": 1}),
    Case("Host: -precision fp16", HOST, ("Transformer",), _ON_HOST | {"precision": "fp16"}),
    Case("Host: EnsSum of unlike models", HOST, _UNLIKE, _ON_HOST | _SUM),
    Case("Host: EnsMul of unlike models", HOST, _UNLIKE, _ON_HOST | _MUL),
    Case("Host: LMRank", HOST, _UNLIKE, _ON_HOST | {"method": "LMRank", "lm": "language model"}),
    Case("Host: the veto of --fuse", HOST, _UNLIKE, _ON_HOST | {"fuse": True, "min_gain": 0}),
    Case("LSTM", LSTM, ("LSTM",)),
    Case("LSTM: no input feeding", LSTM, ("LSTM without input feeding",)),
    Case("LSTM: fast", LSTM, ("LSTM",), _FAST),
    Case("LSTM: n-best lists", LSTM, _LSTMS, _PENALTY | {"pool_size": 3}),
    Case("LSTM: EnsSum", LSTM, _LSTMS, _SUM),
    Case("LSTM: EnsMul, fast", LSTM, _LSTMS, _MUL | _FAST),
    Case("LSTM: stacked against unstacked", LSTM, _LSTMS, {}, against_each_alone),
    Case("LSTM: stacked against unstacked, fast", LSTM, _LSTMS, _FAST, against_each_alone),
    Case("Transformer", TRANSFORMER, ("Transformer",), _PENALTY),
    Case("Transformer: relative positions", TRANSFORMER, ("relative Transformer",), _PENALTY),
    Case("Transformer: EnsMul", TRANSFORMER, _TRANSFORMERS, _MUL),
    # Alone, a fast Transformer goes to CTranslate2.
    Case("Transformer: EnsSum, fast", TRANSFORMER, _TRANSFORMERS, _SUM | _FAST),
    Case("Transformer: stacked against unstacked", TRANSFORMER, _TRANSFORMERS, _PENALTY, against_each_alone),
    Case("LSTM and Transformer: EnsSum", "the LSTM and Transformer", ("LSTM", "Transformer"), _SUM),
    Case("CTranslate2", CTRANSLATE2, ("Transformer",)),
    Case("CTranslate2: relative positions", CTRANSLATE2, ("relative Transformer",)),
    Case("CTranslate2: fast", CTRANSLATE2, ("Transformer",), _FAST | {"engine": "ctranslate2"}),
]


def small_trials(models: SmallModels, device: str) -> Iterator[Trial]:
    for case in CASES:
        needs = _needs_gpu(device) if "precision" in case.options else {}
        yield Trial(case.title, partial(_try_small, case, models), needs)


def preset_trials(model: PresetModel, device: str) -> Iterator[Trial]:
    """Real sizes take other kernels than small ones."""
    for title, options in {"host": _ON_HOST, "exact": {}, "fast": _FAST, "EnsSum": _SUM}.items():
        # On a CPU `fast` leaves out rare words, to which a young model still gives much probability.
        needs = {"the trained model": model.checkpoints, **(_needs_gpu(device) if "speed" in options else {})}
        yield Trial(f"{model.name}: {title}", partial(_try_preset, options, model), needs)


def t5_trials(t5: Path, models: SmallModels) -> Iterator[Trial]:
    """The two users of Hugging Face's libraries."""
    needs = {"the `hf` extra": partial(find_spec, "transformers")}
    yield Trial("Hugging Face member", partial(_try_member, t5, models.corpus), needs)
    case = Case("PostSent", LSTM, _LSTMS, {"method": "PostSent", "sentence_model": t5})
    needs = {"the `sentence` extra": partial(find_spec, "sentence_transformers")}
    yield Trial(case.title, partial(_try_small, case, models), needs)


def _needs_gpu(device: str) -> dict[str, Callable[[], object]]:
    return {"a GPU": lambda: device != "cpu"}


def _try_small(case: Case, models: SmallModels, device: str) -> Row:
    paths = [models.checkpoints(name)[case.models[:at].count(name)] for at, name in enumerate(case.models)]
    options = _SEARCH | dict(case.options)
    if "lm" in options:
        options["lm"] = models.checkpoints(case.options["lm"])[0]
    closeness = ROUNDED if options.keys() & {"speed", "precision"} else EXACT
    return case.judge(case.engine, paths, options, _sources(models.corpus, SMALL_LINES), closeness, device)


def _try_preset(options: Mapping[str, Any], model: PresetModel, device: str) -> Row:
    # Scores alone decide: a model this young has many outputs that are all but tied.
    closeness = (ROUNDED if "speed" in options else EXACT)._replace(texts=0)
    options = {**model.decoding, "max_length": _SEARCH["max_length"], **options}
    sources = _sources(model.corpus, PRESET_LINES)
    return against_the_cpu("", model.checkpoints(), options, sources, closeness, device)


def _try_member(t5: Path, corpus: Corpus, device: str) -> Row:
    members = corpus.folder / "members.yaml"
    members.write_text(json.dumps([{"hf": str(t5.absolute())}]), encoding="utf-8")
    options = {"members": members, "pool_size": 3, "beam_size": 3, "max_length": 8}
    return against_the_cpu("", [], options, _sources(corpus, PRESET_LINES), EXACT, device)


def _sources(corpus: Corpus, count: int) -> list[str]:
    return list(read_lines(corpus.folder / "test.src"))[:count]
