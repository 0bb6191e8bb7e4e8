"""The flags that configure a selector, shared by every command that selects."""

import argparse
from typing import Any

from onmt_postens.cli.flags import add_flag

# Each is a keyword of `build_selector`, which checks the values: its messages serve the Python API too.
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
    "sentence_model": ("MODEL", "for PostSent: a sentence-transformers model's name or folder"),
    "similarity": ("FILE.py:FUNCTION", "for PostCustom: your own function of two texts, or MODULE:FUNCTION"),
    "weights": ("FILE", "member weights from `onmt_postens tune`; they also set the default method"),
    "pool_temperature": ("T", "lower gives more of a member's vote to the top of its n-best list"),
    "fuse": ("", "write a new output from the candidates' pieces; it can change the meaning"),
}


def add_selection_flags(parser: "argparse._ActionsContainer", without: tuple[str, ...] = ()) -> None:
    """Add the flags. Each defaults to None, which shows that it was not given."""
    for name, (metavar, description) in _FLAGS.items():
        kind: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true", "default": None}
        if name not in without:
            add_flag(parser, name, help=description, **kind)


def selector_options(namespace: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments for `build_selector` that the user gave."""
    return {name: value for name in _FLAGS if (value := getattr(namespace, name, None)) is not None}


def selector_files(namespace: argparse.Namespace) -> list[str]:
    """The files that those flags name, which no output may overwrite."""
    options = selector_options(namespace)
    code = options.get("similarity", "").rpartition(":")[0]
    files = [value for name, value in options.items() if _FLAGS[name][0] in ("PATH", "FILE")]
    return files + [code] * code.endswith(".py")
