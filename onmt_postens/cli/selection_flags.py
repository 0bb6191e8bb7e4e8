"""The flags that configure a selector, shared by every command that selects."""

import argparse
from typing import Any

from onmt_postens.cli.device_flag import one_device
from onmt_postens.cli.flags import add_flag
from onmt_postens.errors import UsageError
from onmt_postens.selection.settings import SelectionSettings

_CODE = "FILE.py:NAME"
# Each is a field of `SelectionSettings`. The values are checked later, in words that serve Python too.
_FLAGS = {
    "embeddings": (
        "PATH",
        "word vectors for PostCosE and PostVmfE: word2vec, GloVe or fastText, gzipped or not",
    ),
    "kappa": (
        "K",
        "the concentration of PostVmfB and PostVmfE: a number (0.69), or the rule paper or banerjee",
    ),
    "tokenizer": (
        "NAME",
        "how to cut words for selection: default, none, 13a, intl, zh, char, ja-mecab, ko-mecab",
    ),
    "idf_corpus": ("FILE", "text with one document a line, from which LexRank takes its idf"),
    "stop_words": ("FILE", "words that LexRank ignores, in place of its English list"),
    "f_beta": ("B", "above 1 favours recall, and so length, in PostRouge (1), PostChrf (2) and --fuse"),
    "sentence_model": (
        "MODEL",
        "for PostSent or a learned selector: a sentence-transformers model's name or folder",
    ),
    "utility": (
        _CODE,
        "for PostCustom or a learned selector: a metric's name, or your own kernel or reranker",
    ),
    "similarity": (_CODE, "for PostCustom: your own function of two texts"),
    "weights": ("FILE", "member weights from `onmt_postens tune`; they also set the default method"),
    "selector": ("FILE", "a selector from `onmt_postens learn`; it sets the method"),
    "pool_temperature": ("T", "lower gives more of a member's vote to the top of its n-best list"),
    "skip_reasoning": ("", "leave <think>...</think> and its like out of the vote, as is the default"),
    "answer_pattern": (
        "REGEX",
        "vote on each text's last match, or its first group, by MajVote; the winner is written whole",
    ),
    "answer_field": ("NAME", "the same for a field of the JSON in each text, such as answer or result.label"),
    "fuse": ("", "write a new output from the candidates' pieces; it can change the meaning"),
    "min_gain": (
        "POINTS",
        "the expected ROUGE that each splice of --fuse must gain; more changes fewer lines",
    ),
}


class _OnlyOnce(argparse._StoreAction):
    def __call__(
        self, parser: Any, flags: argparse.Namespace, value: Any, spelling: str | None = None
    ) -> None:
        if getattr(flags, self.dest) is not None:
            parser.error(f"{spelling} is given twice, but a run has only one")
        setattr(flags, self.dest, value)


def add_selection_flags(parser: "argparse._ActionsContainer", without: tuple[str, ...] = ()) -> None:
    """Add the flags. Each defaults to None, which shows that it was not given."""
    for name, (metavar, description) in _FLAGS.items():
        kind: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true", "default": None}
        if name == "utility":
            kind["action"] = _OnlyOnce
        if name not in without:
            add_flag(parser, name, help=description, **kind)
    if "device" not in without:
        where = "for --sentence_model: cpu, or a GPU's number (default: a GPU if there is one)"
        add_flag(parser, "device", help=where)


def selection_settings(flags: argparse.Namespace, method: str | None = None) -> SelectionSettings:
    options: dict[str, Any] = {name: getattr(flags, name, None) for name in _FLAGS}
    return SelectionSettings(
        method, encoding=flags.encoding, device=_device(flags), from_config=flags.from_config, **options
    )


def selector_files(flags: argparse.Namespace) -> list[str]:
    """The files that those flags name, which no output may overwrite."""
    files = []
    for name, value in selection_settings(flags).given().items():
        metavar = _FLAGS[name][0]
        if metavar in ("PATH", "FILE"):
            files.append(value)
        elif metavar == _CODE and (place := value.rpartition(":")[0]).endswith(".py"):
            files.append(place)
    return files


def _device(flags: argparse.Namespace) -> str | None:
    if getattr(flags, "device", None) is None:
        return None
    if flags.sentence_model is None:
        raise UsageError("--device has no effect without --sentence_model; leave it out")
    return one_device(flags.device)
