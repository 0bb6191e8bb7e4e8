"""Finds the files that a model's subword transforms read, and tells its own from others of the same name."""

import ntpath
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.members.subwords.model import bare, read_subword_model, share_known, why_passed_over
from onmt_postens.members.subwords.stored import SIDES

#: The word lists of a model, under "src" and "tgt".
Vocabularies = Mapping[str, Sequence[str]]

#: Of a restricting vocabulary, only the commonest entries are sure to have a place in the model's.
_COMMONEST_ENTRIES = 200


@dataclass(frozen=True)
class SubwordFile:
    #: The host's option that names it, such as "src_subword_model".
    option: str
    #: Its path at training.
    stored: str
    #: Where it is now; None if no file fits.
    found: str | None
    #: The files that were there, but are not this model's.
    foreign: tuple[str, ...] = ()

    def fault(self, path: str) -> str:
        """Why one of `foreign` was passed over."""
        return (
            why_passed_over(path)
            if self.option.endswith("_model")
            else f"{path} does not match its vocabulary"
        )


def subword_files(
    subwords: Mapping[str, Any],
    model: str,
    vocab: Vocabularies | None = None,
    given: Mapping[str, Any] | None = None,
) -> list[SubwordFile]:
    """The files of `StoredTransforms.subwords`, for the checkpoint or folder `model`.

    A path among the user's options, `given`, wins if its file fits. Without `vocab`, any readable file fits.
    """
    options = [f"{side}_subword_{part}" for part in ("model", "vocab") for side in SIDES]
    stored = {option: subwords[option] for option in options if option in subwords}
    named = {option: path for option in stored if (path := (given or {}).get(option))}
    for option, path in named.items():
        if not os.path.isfile(path):
            raise InputError(f"-{option}: there is no file {path}.")
    files = []
    for option, path in stored.items():
        # Where both sides had one file, one flag is enough.
        flags = [option, *(other for other in named if stored[other] == path)]
        chosen = next(([named[flag]] for flag in flags if flag in named), [])
        fits = {each: _fit(each, option, subwords, vocab) for each in [*chosen, *_places(path, model)]}
        fitting = [each for each, fit in fits.items() if fit]
        found = max(fitting, key=lambda each: (each in chosen, fits[each]), default=None)
        files.append(SubwordFile(option, path, found, tuple(each for each in fits if each not in fitting)))
    return files


def _places(stored: str, model: str) -> list[str]:
    """The files that `stored` may mean. Those beside the model come first, since they travelled with it."""
    folders = [model] if os.path.isdir(model) else map(os.path.dirname, (model, os.path.realpath(model)))
    name = ntpath.basename(stored)  # It splits at both kinds of slash.
    paths = [os.path.join(folder, each) for folder in folders for each in (name, stored)]
    distinct: dict[str, str] = {}
    for path in filter(os.path.isfile, [*paths, stored]):
        distinct.setdefault(os.path.realpath(path), path)
    return list(distinct.values())


def _fit(path: str, option: str, subwords: Mapping[str, Any], vocab: Vocabularies | None) -> float:
    """0 for a file that is plainly not the model's; otherwise up to 1, the more they have in common."""
    side = option.partition("_")[0]
    words = vocab[side] if vocab else ()
    if option.endswith("_vocab"):
        entries = _commonest_entries(path)
        return bool(entries) and (not bare(tuple(words)) or share_known(entries, words) >= 0.5)
    is_bpe = "bpe" in (*subwords["transforms"], subwords.get(f"{side}_subword_type"))
    model = read_subword_model(path)
    return model.fit(words) if model and (model.kind == "bpe") == is_bpe else 0


def _commonest_entries(path: str) -> list[str]:
    """As the host's tokenisers read them, since what they cannot read does not fit."""
    try:
        with open(path, encoding="utf-8") as file:
            return [re.split("[ \t]", line.strip("\r\n "))[0] for line in file][:_COMMONEST_ENTRIES]
    except (OSError, ValueError):
        return []
