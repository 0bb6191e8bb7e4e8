"""The searches that are tried on the device."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from onmt_postens.files.lines import read_lines
from onmt_postens.installation import has_host
from onmt_postens.training.corpus import Corpus
from tests.gpu.agreement import EXACT, ROUNDED, Closeness, against_each_alone, against_the_cpu
from tests.gpu.decoding import CTRANSLATE2, GENERATE, HOST, LSTM, TRANSFORMER
from tests.gpu.models import CHECKPOINTS, SMALL_MODELS, PresetModel, SmallModels
from tests.gpu.trials import NEEDS_HOST, Row, Trial
from tests.gpu.untrained import commonest_words

#: The preset's model gets fewer, because the paper's is slow on a CPU.
SMALL_LINES, PRESET_LINES = 40, 20
_SEARCH = {"max_length": 12, "length_penalty": "none", "replace_unk": True}

_ON_HOST, _FAST = {"engine": "host"}, {"speed": "fast"}
_SUM, _MUL = {"method": "EnsSum"}, {"method": "EnsMul"}
_PENALTY = {"length_penalty": "avg"}
_SAMPLES = {"pool_size": 8, "epsilon_cutoff": 0.02, "seed": 1}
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
    Case("LSTM: samples", LSTM, ("LSTM",), _SAMPLES),
    Case("LSTM: EnsSum", LSTM, _LSTMS, _SUM),
    Case("LSTM: EnsMul, fast", LSTM, _LSTMS, _MUL | _FAST),
    Case("LSTM: stacked against unstacked", LSTM, _LSTMS, {}, against_each_alone),
    Case("LSTM: stacked against unstacked, fast", LSTM, _LSTMS, _FAST, against_each_alone),
    Case("Transformer", TRANSFORMER, ("Transformer",), _PENALTY),
    Case("Transformer: relative positions", TRANSFORMER, ("relative Transformer",), _PENALTY),
    Case("Transformer: EnsMul", TRANSFORMER, _TRANSFORMERS, _MUL),
    Case("Transformer: fast", TRANSFORMER, ("Transformer",), _FAST),
    Case("Transformer: samples", TRANSFORMER, ("Transformer",), _SAMPLES),
    Case("Transformer: EnsSum, fast", TRANSFORMER, _TRANSFORMERS, _SUM | _FAST),
    Case("Transformer: stacked against unstacked", TRANSFORMER, _TRANSFORMERS, _PENALTY, against_each_alone),
    Case("LSTM and Transformer: EnsSum", "the LSTM and Transformer", ("LSTM", "Transformer"), _SUM),
    Case("CTranslate2 folder", CTRANSLATE2, ("Transformer",)),
    Case("CTranslate2 folder: fast", CTRANSLATE2, ("Transformer",), _FAST),
]
#: Their models are of `FAMILIES`.
HUGGING_FACE_CASES = [
    *(Case(name, TRANSFORMER, (name,)) for name in ("t5", "flan-t5", "bart", "mbart", "marian", "m2m100")),
    *(Case(f"{name}, fast", TRANSFORMER, (name,), _FAST) for name in ("flan-t5", "marian")),
    *(Case(f"{name}, samples", TRANSFORMER, (name,), _SAMPLES) for name in ("flan-t5", "bart")),
    Case("EnsSum", TRANSFORMER, ("marian",) * 2, _SUM),
    Case("generate", GENERATE, ("t5",), _ON_HOST),
]


def small_trials(models: SmallModels, device: str) -> Iterator[Trial]:
    for case in CASES:
        needs = dict(NEEDS_HOST if case.engine in (HOST, CTRANSLATE2) else {})
        if case.engine == CTRANSLATE2:
            needs["CTranslate2"] = partial(find_spec, "ctranslate2")
        if "precision" in case.options:
            needs |= _needs_gpu(device)
        yield Trial(case.title, partial(_try_small, case, models), needs)


def preset_trials(model: PresetModel, device: str) -> Iterator[Trial]:
    """Real sizes take other kernels than small ones."""
    for title, options in {"host": _ON_HOST, "exact": {}, "fast": _FAST, "EnsSum": _SUM}.items():
        # On a CPU `fast` leaves out rare words, to which a young model still gives much probability.
        needs = {"the trained model": model.checkpoints, **(_needs_gpu(device) if "speed" in options else {})}
        yield Trial(f"{model.name}: {title}", partial(_try_preset, options, model), needs)


def hugging_face_trials(t5: Path, models: SmallModels) -> Iterator[Trial]:
    needs = {"the `hf` extra": partial(find_spec, "transformers")}
    for case in HUGGING_FACE_CASES:
        yield Trial(f"Hugging Face: {case.title}", partial(_try_hugging_face, case, models.corpus), needs)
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
    if case.engine == CTRANSLATE2:
        from tests.ctranslate2_models import converted

        paths = [converted(paths[0], Path(tempfile.mkdtemp(dir=paths[0].parent), "folder"))]
    closeness = _closeness(options, is_trained=has_host())
    return case.judge(case.engine, paths, options, _sources(models.corpus, SMALL_LINES), closeness, device)


def _try_preset(options: Mapping[str, Any], model: PresetModel, device: str) -> Row:
    closeness = _closeness(options, is_trained=False)
    options = {**model.decoding, "max_length": _SEARCH["max_length"], **options}
    sources = _sources(model.corpus, PRESET_LINES)
    return against_the_cpu("", model.checkpoints(), options, sources, closeness, device)


def _try_hugging_face(case: Case, corpus: Corpus, device: str) -> Row:
    from tests.hugging_face_models import write_model

    paths = [corpus.folder / f"{family}-{seed}" for seed, family in enumerate(case.models)]
    for seed, (path, family) in enumerate(zip(paths, case.models, strict=True)):
        write_model(path, family, seed, commonest_words(corpus, 40))
    options = {"beam_size": 3, "max_length": 8, **case.options}
    closeness = _closeness(options, is_trained=False)
    return against_the_cpu(case.engine, paths, options, _sources(corpus, PRESET_LINES), closeness, device)


def _closeness(options: Mapping[str, Any], is_trained: bool) -> Closeness:
    """Scores alone judge a model that has learned little: many of its outputs are all but tied."""
    closeness = ROUNDED if options.keys() & {"speed", "precision"} else EXACT
    return closeness if is_trained else closeness._replace(texts=0)


def _sources(corpus: Corpus, count: int) -> list[str]:
    return list(read_lines(corpus.folder / "test.src"))[:count]
