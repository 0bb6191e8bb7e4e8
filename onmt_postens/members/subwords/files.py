"""Finds the files that a model's subword transforms read, and tells its own from others of the same name."""

import functools
import ntpath
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.decoder.subword_kinds import subword_kind
from onmt_postens.errors import InputError
from onmt_postens.members.subwords.stored import SIDES

#: The word lists of a model, under "src" and "tgt".
Vocabularies = Mapping[str, Sequence[str]]

#: A vocabulary is made of its own subword model's pieces, but for a few words that were added to it.
_LEAST_SHARE_OF_WORDS = 0.9
#: Of a restricting vocabulary, only the commonest entries are sure to have a place in the model's.
_COMMONEST_ENTRIES = 200
#: Marks differ between a subword model and the tokeniser around it, so pieces are compared without them.
_MARKS = re.compile(r"</w>$|<w>|^[\W_]+|[\W_]+$")
ADDED_WORD = re.compile(r"<.*>|｟.*｠|__.*__|(averyunlikelytoken|madeupword)\d*")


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
        if self.option.endswith("_model") and not subword_kind(path):
            return f"{path} is damaged or is no subword model"
        return f"{path} does not match its vocabulary"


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
    restricts = option.endswith("_vocab")
    is_bpe = "bpe" in (*subwords["transforms"], subwords.get(f"{side}_subword_type"))
    read = _commonest_entries if restricts else _merged_pieces if is_bpe else _sentence_pieces
    try:
        entries = read(path)
    except (OSError, RuntimeError, ValueError):
        return 0
    pieces, words = _bare(tuple(entries)), _bare(tuple(vocab[side] if vocab else ()))
    if not words:
        return 1  # Nothing to go by, as with a model of characters.
    common = len(pieces & words)
    if restricts:
        return 1 if 2 * common >= len(pieces) else 0
    # A run of characters that the subword model never saw enters the vocabulary whole.
    alphabet = set("".join(entries).casefold())
    spellable = sum(map(alphabet.issuperset, words))
    if common < max(_LEAST_SHARE_OF_WORDS * spellable, len(words) / 2):
        return 0
    return common / len(pieces | words)


@functools.lru_cache(maxsize=8)  # The members of a family have the same ones.
def _bare(tokens: tuple[str, ...]) -> frozenset[str]:
    """Single characters are left out: every subword model of a language has them."""
    stripped = (_MARKS.sub("", token).casefold() for token in tokens if not ADDED_WORD.fullmatch(token))
    return frozenset(token for token in stripped if len(token) > 1)


def _sentence_pieces(path: str) -> list[str]:
    import sentencepiece

    if subword_kind(path) != "sentencepiece":
        raise ValueError("no whole SentencePiece model")
    processor = sentencepiece.SentencePieceProcessor(model_file=path)
    return processor.id_to_piece(list(range(processor.get_piece_size())))


def _merged_pieces(path: str) -> list[str]:
    merges = [row for row in _rows(path) if len(row) > 1 and row[0] != "#version:"]
    if not merges:
        raise ValueError("no merges")
    return [row[0] + row[1] for row in merges]


def _commonest_entries(path: str) -> list[str]:
    return [row[0] for row in _rows(path)[:_COMMONEST_ENTRIES]]


def _rows(path: str) -> list[list[str]]:
    """As the host's tokenisers read it, since what they cannot read does not fit."""
    with open(path, encoding="utf-8") as file:
        return [re.split("[ \t]", line.strip("\r\n ")) for line in file]
