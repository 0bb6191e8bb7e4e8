"""The flags that `score`, `compare`, `tune` and `learn` share."""

import argparse

from onmt_postens.cli.flags import Parser, add_flag, positive_int
from onmt_postens.cli.record_flags import record_settings
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.own_references import system_files
from onmt_postens.evaluation.references import MetricSettings
from onmt_postens.files.tables import FORMATS
from onmt_postens.scorers.paired_tests import FEWEST_RESAMPLES, MOST_RESAMPLES, PAIRED_TESTS
from onmt_postens.scorers.registry import SCORERS, scorer_options, spellings, switches
from onmt_postens.scorers.settings import CHOICES, RougeSettings

_HELP = {
    "tokens": "perl sees only a-z and 0-9, as ROUGE-1.5.5.pl does; unicode sees every script",
    "stemmer": "porter is for English",
    "multi_ref": "pool the counts of all references, or keep the one with the best recall",
    "protocol": "files2rouge follows that tool since 2018: sentences, a cut at '<', a bootstrap estimate",
    "backend": "pyrouge runs the real ROUGE-1.5.5.pl",
}
_FLAG_NAMES = {"tokens": "rouge_tokens"}
_DEFAULTS = {"tokens": "perl, or unicode where the text needs it"}


def add_reference_flags(parser: "argparse._ActionsContainer", required: bool = True) -> None:
    add_flag(
        parser, "ref", nargs="+", action="extend", required=required, metavar="REF", help="reference files"
    )
    add_flag(parser, "encoding", help="the encoding of files that are neither UTF-8 nor UTF-16")


def add_scoring_flags(parser: Parser, purpose: str, needs_references: bool = True) -> None:
    """Add the references, the output's form and every metric's settings. `purpose` is that of --metric."""
    add_reference_flags(parser, needs_references)
    add_flag(parser, "output", default="-", metavar="FILE", help="where to write (default: standard output)")
    add_flag(parser, "format", type=str.lower, choices=FORMATS, help="default: by --output's suffix, or text")
    add_flag(parser, "json", action="store_true", help="the same as --format json")
    add_rouge_flags(parser)
    group = parser.add_argument_group("metrics")
    add_metric_flags(group, purpose)
    for name in switches():
        add_flag(group, name, action="store_true", help=f"add corpus {SCORERS[name].title}")


def add_metric_flags(parser: "argparse._ActionsContainer", purpose: str) -> None:
    add_flag(parser, "metric", action="append", metavar="NAME", help=f"{purpose}: {spellings()}")
    for name, option in scorer_options().items():
        add_flag(parser, name, type=str.lower, choices=option.choices, help=option.help)


def add_keep_flag(parser: Parser) -> None:
    purpose = "keep the best K members, and show what each number scores"
    add_flag(parser, "keep", type=positive_int, metavar="K", help=purpose)


def add_test_flags(parser: "argparse._ActionsContainer") -> None:
    add_flag(
        parser,
        "paired_test",
        type=str.lower,
        choices=PAIRED_TESTS,
        help="not for ROUGE: sacrebleu's paired bootstrap (default) or approximate randomisation",
    )
    add_flag(parser, "resamples", type=_resamples, metavar="N", help="default: 1000, or 10000 trials of ar")
    add_flag(
        parser, "seed", type=_seed, metavar="N", help="default: 0 for ROUGE, else SACREBLEU_SEED or 12345"
    )


def add_rouge_flags(parser: Parser) -> None:
    group = parser.add_argument_group("ROUGE")
    for name, choices in CHOICES.items():
        text = f"{_HELP[name]} (default: {_DEFAULTS.get(name, choices[0])})"
        add_flag(group, _FLAG_NAMES.get(name, name), type=str.lower, choices=choices, help=text)
    add_flag(
        group, "byte_limit", type=positive_int, metavar="N", help="score the first N bytes; DUC 2004 uses 75"
    )
    add_flag(group, "sentence_separator", metavar="MARK", help="splits lines for the summary-level ROUGE-L")
    add_flag(
        group, "rouge_dir", metavar="DIR", help="the script's folder (default: the rouge-metric package's)"
    )
    group = parser.add_argument_group("markup to take out before any metric")
    add_flag(
        group,
        "strip_tags",
        action="store_true",
        help="remove all tags, such as <b>, and not only </s> and its like",
    )
    add_flag(
        group,
        "join_subwords",
        action="store_true",
        help="join subword pieces, even where they are too few to be found",
    )


def parse_judging(parser: Parser, argv: list[str]) -> argparse.Namespace:
    """The flags of a command that has `files` and --ref, with no reference left among the files."""
    options = parser.parse_args(argv)
    options.files = system_files(options.files, options.ref or (), record_settings(options))
    return options


def metric_settings(options: argparse.Namespace) -> MetricSettings:
    """From the flags of `add_metric_flags` and `add_rouge_flags`, and any switches."""
    rouge = RougeSettings(
        **{name: value for name in CHOICES if (value := getattr(options, _FLAG_NAMES.get(name, name)))},
        byte_limit=options.byte_limit,
        sentence_separator=options.sentence_separator,
        strip_tags=options.strip_tags,
        join_subwords=options.join_subwords,
        rouge_dir=options.rouge_dir,
    )
    added = tuple(name for name in switches() if getattr(options, name, False))
    given = {name: value for name in scorer_options() if (value := getattr(options, name))}
    return MetricSettings(
        rouge, tuple(options.metric or ()), added, given, tokens_given=options.rouge_tokens is not None
    )


def table_format(options: argparse.Namespace) -> str:
    if options.json and options.format not in (None, "json"):
        raise UsageError(f"--json and --format {options.format} disagree; give one of them")
    by_suffix = {"md": "markdown", "tsv": "tsv", "json": "json", "tex": "latex"}.get(
        options.output.lower().rpartition(".")[2]
    )
    return "json" if options.json else options.format or by_suffix or "text"


def _resamples(text: str) -> int:
    if not FEWEST_RESAMPLES <= positive_int(text) <= MOST_RESAMPLES:
        raise argparse.ArgumentTypeError(
            f"expected from {FEWEST_RESAMPLES} to {MOST_RESAMPLES:,}, found {text}"
        )
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, found {text!r}")
    return int(text)
