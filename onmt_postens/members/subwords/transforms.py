"""Gives a member the subword transforms that it was trained with, or notes why it cannot."""

import ast
import dataclasses
import logging
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.decoder.settings import NO_TRANSFORMS, SUBWORD_TRANSFORMS, DecodeSettings, OwnTokenisation
from onmt_postens.decoder.text import Text
from onmt_postens.decoder.tokenizer_arguments import require_plain_arguments
from onmt_postens.errors import InputError
from onmt_postens.members.options import checked_options, first_of_the_hosts
from onmt_postens.members.subwords.files import SubwordFile, Vocabularies, subword_files
from onmt_postens.members.subwords.model import KINDS, read_subword_model
from onmt_postens.members.subwords.stored import (
    SIDES,
    TAG_TRANSFORMS,
    StoredTransforms,
    stored_transforms,
)
from onmt_postens.members.subwords.text import SubwordText

#: Sampling of pieces, which a config that training shares may hold.
_NOISE_OPTIONS = ("src_subword_nbest", "tgt_subword_nbest", "src_subword_alpha", "tgt_subword_alpha")
#: A checkpoint may come from anyone, so its mark may set no other.
_MARKED_OPTIONS = ("min_length", "max_length", "ban_unk_token")

log = logging.getLogger(__name__)


def with_stored_subwords(
    settings: DecodeSettings, stored: Mapping[str, Any], model: str, vocab: Vocabularies | None = None
) -> DecodeSettings:
    """The settings under which a model's own transforms apply, unless the user chose otherwise.

    `stored` has 3.5.1's option names, and `model` is the file or folder beside which to look. With `vocab`,
    a file that is not this model's is passed over.
    A fault waits in `own_tokenisation`, since it does not hold for a source that is in pieces.
    """
    given = settings.host_options
    named = given.get("transforms") or ()
    if "transforms" in settings.stated_defaults or any(name in named for name in SUBWORD_TRANSFORMS):
        return settings
    try:
        transforms = stored_transforms(stored)
    except InputError as error:
        return dataclasses.replace(
            settings, own_tokenisation=OwnTokenisation(model, None, fault=_unusable(error))
        )
    if set(transforms.names) <= set(named) or (named and not transforms.subwords):
        return settings

    def noted(result: DecodeSettings, **notes: Any) -> DecodeSettings:
        replaced = None if result is settings else given
        own = OwnTokenisation(model, replaced, _own_mark(transforms.subwords), **notes)
        return dataclasses.replace(result, own_tokenisation=own)

    files = subword_files(transforms.subwords, model, vocab, given)
    options = {name: given.get(name) or value for name, value in transforms.subwords.items()}
    options |= {file.option: file.found or file.stored or "FILE" for file in files}
    lost = [file for file in files if not file.found]
    if named:
        return noted(settings, fault=_unapplied(transforms, options, named, lost))
    if lost:
        return noted(settings, fault=_not_found(lost))
    for file in files:
        if (path := given.get(file.option)) in file.foreign:
            log.warning("%s: %s, so %s is used instead.", model, file.fault(path), file.found)
    tags = {"tags": transforms.tags, "tag_flags": _flags(transforms, options, ())}
    for name in transforms.others.keys() - TAG_TRANSFORMS:
        options |= {key: given.get(key) or value for key, value in transforms.others[name].items()}
    if not (names := [name for name in transforms.names if name not in TAG_TRANSFORMS]):
        return noted(settings, **tags)
    try:
        return noted(_with_options(settings, options | {"transforms": names}), **tags)
    except InputError as error:
        return noted(settings, fault=_unusable(error))


def with_marked_decoding(settings: DecodeSettings, checkpoint: Checkpoint) -> DecodeSettings:
    """With the options of the checkpoint's mark, where the user gave none."""
    given = {*settings.changed(), *settings.stated_defaults}
    marked = checkpoint.mark.decoding if checkpoint.mark else {}
    return settings.updated({name: marked[name] for name in _MARKED_OPTIONS if name in marked.keys() - given})


def describe_transforms(checkpoint: Checkpoint) -> str:
    """One line: the stored transforms that change a source, and where each of their files is now."""
    try:
        transforms = stored_transforms(checkpoint.transform_options)
    except InputError as error:
        return f"unusable: {error}"
    files = subword_files(transforms.subwords, checkpoint.path, checkpoint.vocab)
    places = dict.fromkeys(file.found or _whereabouts([file]) for file in files)
    names = [f"{name} (not applied unasked)" if name in TAG_TRANSFORMS else name for name in transforms.names]
    return ": ".join(filter(None, [", ".join(names), "; ".join(places)])) or "none"


def member_text(settings: DecodeSettings) -> Text:
    """Raises InputError for a bad subword model or phrase table. The host is imported only if needed.

    A member calls `for_chunk` on the result for each chunk.
    """
    options = settings.host_options
    _refuse_unusable(options)
    if not first_of_the_hosts(options):
        return SubwordText(options)
    from onmt_postens.host.options import host_namespace
    from onmt_postens.host.text import TextPipeline

    return TextPipeline(host_namespace(settings), None)


def _refuse_unusable(options: Mapping[str, Any]) -> None:
    names = options.get("transforms", ())
    if NO_TRANSFORMS in names:
        raise InputError(f"-transforms {NO_TRANSFORMS} cannot stand beside other transforms.")
    for name in ("phrase_table", "src_subword_model", "tgt_subword_model"):
        if (path := options.get(name)) and not os.path.isfile(path):
            raise InputError(f"-{name}: there is no file {path}.")
    if KINDS.keys() & set(names) and not all(options.get(f"{side}_subword_model") for side in SIDES):
        raise InputError("-transforms sentencepiece and bpe need -src_subword_model and -tgt_subword_model.")
    for side in SIDES:
        require_plain_arguments(f"{side}_onmttok_kwargs", options.get(f"{side}_onmttok_kwargs", {}))
        _require_right_kind(options, side)


def _require_right_kind(options: Mapping[str, Any], side: str) -> None:
    """That a side's subword model is what its transform reads."""
    path, type_flag = options.get(f"{side}_subword_model"), f"{side}_subword_type"
    flags = dict.fromkeys(options.get("transforms", ()), "transforms")
    if "onmt_tokenize" in flags:
        flags[options.get(type_flag)] = type_flag
    for kind in KINDS:
        if not path or kind not in flags:
            continue
        start = f"-{side}_subword_model {path}: is"
        if not (model := read_subword_model(path)):
            right = "the .model file (not the .vocab)" if kind == "sentencepiece" else "the codes"
            raise InputError(f"{start} damaged, or is not {KINDS[kind]}; give a whole copy of {right}.")
        if model.kind != kind:
            raise InputError(
                f"{start} {KINDS[model.kind]}; give -{flags[kind]} {model.kind}, or name {KINDS[kind]}."
            )


def _with_options(settings: DecodeSettings, options: Mapping[str, Any]) -> DecodeSettings:
    """The same as if they had been given as flags, so that saved candidates serve both."""
    kept = {name: value for name, value in settings.host_options.items() if name not in _NOISE_OPTIONS}
    applied = dataclasses.replace(settings, host_options=kept | checked_options(options))
    member_text(applied)
    return applied


def _own_mark(subwords: Mapping[str, Any]) -> str:
    joiner = ast.literal_eval(subwords.get("src_onmttok_kwargs", "{}")).get("joiner")
    return "Ġ" if subwords.get("gpt2_pretok") else str(joiner or "")


def _unusable(error: InputError) -> str:
    return (
        f"its stored transforms cannot be applied: {str(error).rstrip('.')}. "
        "Give -transforms with their options, or -transforms none."
    )


def _unapplied(
    transforms: StoredTransforms,
    options: Mapping[str, Any],
    named: Sequence[str],
    lost: Sequence[SubwordFile],
) -> str:
    missing = " and ".join(name for name in transforms.names if name not in named)
    caveat = f" (but {_whereabouts(lost)})" if lost else ""
    return (
        f"trained with {missing}, which your -transforms leaves out. "
        f"For raw text, give {_flags(transforms, options, named)}{caveat}"
    )


def _not_found(lost: Sequence[SubwordFile]) -> str:
    flags = " and ".join(f"-{file.option}" for file in lost)
    if any(file.foreign for file in lost):
        flags += " (with -transforms, any file is used)"
    return lost_subwords(_whereabouts(lost), flags)


def lost_subwords(reason: str, flags: str) -> str:
    return (
        f"trained on subwords, but {reason}. Put the right file beside the model, or give {flags}; "
        "for a source that is in its pieces already, give -transforms none."
    )


def _whereabouts(lost: Sequence[SubwordFile]) -> str:
    clauses = (
        " and ".join(map(file.fault, file.foreign))
        if file.foreign
        else f"{file.stored or 'its subword model'} was not found"
        for file in lost
    )
    return " and ".join(dict.fromkeys(clauses))


def _flags(transforms: StoredTransforms, subwords: Mapping[str, Any], named: Sequence[str]) -> str:
    """Ready for a shell."""
    names = [name for name in named if name not in transforms.names] + transforms.names
    options = {name: value for name, value in subwords.items() if name != "transforms"}
    for others in transforms.others.values():
        options |= others
    words = ["-transforms", *names]
    for name, value in options.items():
        words += [f"-{name}"] if value is True else [f"-{name}", str(value)]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """A tokeniser's arguments are full of single quotes, which `shlex` would make unreadable."""
    return f'"{word}"' if "'" in word and set(word).isdisjoint('"$`\\!') else shlex.quote(word)
