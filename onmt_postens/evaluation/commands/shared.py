"""The options that several of the commands take, and the settings that they give."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onmt_postens.evaluation.references import MetricSettings
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.files.pretrained import MODEL_OPTIONS
from onmt_postens.options import Given, Option, OptionGroups
from onmt_postens.scorers.accuracy import Accuracy
from onmt_postens.scorers.answers.finders import ANSWER_OPTIONS
from onmt_postens.scorers.paired_tests import FEWEST_RESAMPLES, MOST_RESAMPLES, PAIRED_TESTS
from onmt_postens.scorers.registry import (
    SCORERS,
    find_scorer,
    scorer_class,
    scorer_options,
    spellings,
    switches,
)
from onmt_postens.scorers.settings import CHOICES, RougeSettings

LINES = Option("use only the first N lines", metavar="N", kind=int)
KEEP = Option("keep the best K members, and show what each number scores", metavar="K", kind=int)
LOWER_IS_BETTER = Option("the scores count errors, as MQM does", kind=bool)
TEST_OPTIONS = {
    "paired_test": Option(
        "not for ROUGE: sacrebleu's paired bootstrap (default) or approximate randomisation",
        tuple(PAIRED_TESTS),
    ),
    "resamples": Option(
        "default: 1000, or 10000 trials of ar",
        metavar="N",
        kind=int,
        least=FEWEST_RESAMPLES,
        most=MOST_RESAMPLES,
    ),
    "seed": Option("default: 0 for ROUGE, else SACREBLEU_SEED or 12345", metavar="N", kind=int, least=0),
}
#: Options of metrics that a selection takes too.
_SELECTION_TOO = ANSWER_OPTIONS | MODEL_OPTIONS
_ROUGE_OPTIONS = {
    "rouge_tokens": Option(
        "perl sees only a-z and 0-9, as ROUGE-1.5.5.pl does; unicode sees every script "
        "(default: perl, or unicode where the text needs it)",
        CHOICES["tokens"],
    ),
    "stemmer": Option("porter is for English (default: porter)", CHOICES["stemmer"]),
    "multi_ref": Option(
        "pool the counts of all references, or keep the one with the best recall (default: average)",
        CHOICES["multi_ref"],
    ),
    "protocol": Option(
        "files2rouge follows that tool since 2018: sentences, a cut at '<', a bootstrap estimate "
        "(default: plain)",
        CHOICES["protocol"],
    ),
    "backend": Option("pyrouge runs the real ROUGE-1.5.5.pl (default: native)", CHOICES["backend"]),
    "byte_limit": Option("score the first N bytes; DUC 2004 uses 75", metavar="N", kind=int),
    "sentence_separator": Option("splits lines for the summary-level ROUGE-L", metavar="MARK", kind=str),
    "rouge_dir": Option(
        "the script's folder (default: the rouge-metric package's)", metavar="DIR", kind=Path
    ),
}
_MARKUP_OPTIONS = {
    "strip_tags": Option("remove all tags, such as <b>, and not only </s> and its like", kind=bool),
    "join_subwords": Option("join subword pieces, even where they are too few to be found", kind=bool),
}
ROUGE_GROUPS: OptionGroups = {
    "ROUGE": _ROUGE_OPTIONS,
    "markup to take out before any metric": _MARKUP_OPTIONS,
}


def metric_options(purpose: str, *, selects: bool = True) -> dict[str, Option]:
    """`purpose` is that of "metric". A command that `selects` has `_SELECTION_TOO` already."""
    own = {
        name: option for name, option in scorer_options().items() if not (selects and name in _SELECTION_TOO)
    }
    return {"metric": Option(f"{purpose}: {spellings()}", metavar="NAME", repeats="one"), **own}


def metric_switches() -> dict[str, Option]:
    return {name: Option(f"add corpus {SCORERS[name].title}", kind=bool) for name in switches()}


def metric_settings(given: Given, *, selects: bool = True, has_scores: bool = False) -> MetricSettings:
    """From `ROUGE_GROUPS`, `metric_options` and any `metric_switches`."""
    rouge = _values(given, [*_ROUGE_OPTIONS, *_MARKUP_OPTIONS])
    if tokens := rouge.pop("rouge_tokens", None):
        rouge["tokens"] = tokens
    named = tuple(given.get("metric") or ()) if has_scores else _named_metrics(given)
    options = _values(given, scorer_options())
    if selects:  # What the selection takes is not idle without its metric.
        taken = {name for spec in named for name in scorer_class(spec).options}
        options = {
            name: value for name, value in options.items() if name in taken or name not in _SELECTION_TOO
        }
    added = tuple(filter(given.get, switches()))
    return MetricSettings(RougeSettings(**rouge), named, added, options, tokens_given=tokens is not None)


def judges_answers(given: Given) -> bool:
    return [find_scorer(spec) for spec in _named_metrics(given)[:1]] == [Accuracy]


def with_answers_implied(given: Given) -> Given:
    """Where accuracy leads, the answers vote, in every method that can."""
    if not judges_answers(given) or given.get("fuse") or any(map(given.get, ANSWER_OPTIONS)):
        return given
    return {**given, "answers": True, "from_config": {*given.get("from_config", ()), "answers"}}


def _named_metrics(given: Given) -> tuple[str, ...]:
    implied = [Accuracy.name] if given.get("answers") else []
    return tuple(given.get("metric") or implied)


def resampling(given: Given) -> Resampling:
    return Resampling(given.get("resamples"), given.get("seed"), given.get("paired_test"))


def _values(given: Given, names: Iterable[str]) -> dict[str, Any]:
    return {name: given[name] for name in names if given.get(name) is not None}
