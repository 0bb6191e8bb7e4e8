"""The options that several of the commands take, and the settings that they give."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onmt_postens.evaluation.references import MetricSettings
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.options import Given, Option, OptionGroups
from onmt_postens.scorers.paired_tests import FEWEST_RESAMPLES, MOST_RESAMPLES, PAIRED_TESTS
from onmt_postens.scorers.registry import SCORERS, scorer_options, spellings, switches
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


def metric_options(purpose: str) -> dict[str, Option]:
    """`purpose` is that of "metric"."""
    return {"metric": Option(f"{purpose}: {spellings()}", metavar="NAME", repeats="one"), **scorer_options()}


def metric_switches() -> dict[str, Option]:
    return {name: Option(f"add corpus {SCORERS[name].title}", kind=bool) for name in switches()}


def metric_settings(given: Given) -> MetricSettings:
    """From `ROUGE_GROUPS`, `metric_options` and any `metric_switches`."""
    rouge = _values(given, [*_ROUGE_OPTIONS, *_MARKUP_OPTIONS])
    if tokens := rouge.pop("rouge_tokens", None):
        rouge["tokens"] = tokens
    return MetricSettings(
        RougeSettings(**rouge),
        tuple(given.get("metric") or ()),
        tuple(filter(given.get, switches())),
        _values(given, scorer_options()),
        tokens_given=tokens is not None,
    )


def resampling(given: Given) -> Resampling:
    return Resampling(given.get("resamples"), given.get("seed"), given.get("paired_test"))


def _values(given: Given, names: Iterable[str]) -> dict[str, Any]:
    return {name: given[name] for name in names if given.get(name) is not None}
