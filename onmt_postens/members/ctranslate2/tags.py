"""The tokens that a CTranslate2 model expects around its text, and that CTranslate2 leaves to the caller."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from onmt_postens.errors import InputError
from onmt_postens.members.ctranslate2.folder import Folder
from onmt_postens.members.ctranslate2.subwords import has_byte_pieces

#: NLLB's, M2M100's and mBART's, which name the language on each side.
_LANGUAGE_TAG = re.compile(r"([a-z]{3}_[A-Z][a-z]{3})|__([a-z]{2,3})__|([a-z]{2}_[A-Z]{2})")
#: Marian's and MADLAD's, which ask for the output's language at the start of the source.
REQUEST_TAG = re.compile(r">>([\w-]+)<<|<2([a-z]{2,3}(?:_\w+)?)>")
#: The smallest such model has 25 languages, and any vocabulary may hold a few words like en_US.
_FEWEST_LANGUAGES = 20


@dataclass(frozen=True)
class Tags:
    before_source: tuple[str, ...] = ()
    after_source: tuple[str, ...] = ()
    #: The decoder's first input, for a model that stores none.
    decoder_start: tuple[str, ...] = ()
    before_output: tuple[str, ...] = ()


def languages(folder: Folder) -> dict[str, str]:
    """The codes of a model that names the language on each side, with their tags."""
    tags = _tags_by_code(folder, _LANGUAGE_TAG)
    return tags if len(tags) >= _FEWEST_LANGUAGES else {}


def requests(folder: Folder) -> dict[str, str]:
    """The codes of a model that is asked for a language in its source, with their tags."""
    return _tags_by_code(folder, REQUEST_TAG)


def find_tags(folder: Folder, src_lang: str, tgt_lang: str, *, by_hand: bool) -> Tags:
    """`by_hand` says that the user gives the output's start, and so may be adding the languages too."""
    config = folder.config
    lacks_start = config["decoder_start_token"] is None
    end = () if config["add_source_eos"] else (config["eos_token"],)
    if codes := languages(folder):
        if by_hand and not (src_lang or tgt_lang or lacks_start):
            return Tags(after_source=end)
        if not (src_lang and tgt_lang):
            raise InputError(
                f"{folder.path} translates between many languages; give -src_lang and -tgt_lang "
                f"in its own codes, such as {', '.join(list(codes)[:3])}."
            )
        source, target = _tag(folder, codes, "src_lang", src_lang), _tag(folder, codes, "tgt_lang", tgt_lang)
        if lacks_start:  # The first mBART.
            return Tags(after_source=(*end, source), decoder_start=(target,))
        return Tags((source,), end, before_output=(target,))
    if lacks_start:
        raise InputError(
            f"{folder.path} names no token for its output to start from; set decoder_start_token "
            "in its config.json."
        )
    before: tuple[str, ...] = ()
    if (codes := requests(folder)) and tgt_lang:
        before = (_tag(folder, codes, "tgt_lang", tgt_lang),)
    if not _is_from_transformers(folder):
        return Tags(before)
    if has_byte_pieces(folder) and not config["add_source_bos"]:  # BART
        before = (config["bos_token"],)
    return Tags(before, end)


def no_language(line_number: int, tag: str, option: str) -> InputError:
    return InputError(
        f"source line {line_number} names no language, and the model writes several; "
        f"give {option}, or start each line with a tag such as {tag}."
    )


def without_tags(tokens: Sequence[str], tags: Tags) -> slice:
    """The part of a source that is left without the tags, since one that is in pieces may have them."""
    start, stop = len(tags.before_source), len(tokens) - len(tags.after_source)
    return slice(
        start if tuple(tokens[:start]) == tags.before_source else 0,
        stop if tuple(tokens[stop:]) == tags.after_source else len(tokens),
    )


def _is_from_transformers(folder: Folder) -> bool:
    """There the tokeniser adds the source's marks, so the converter does not note them.

    OpenNMT's models have the padding token <blank>, and Marian's and Fairseq's converters note the marks.
    """
    return "<blank>" not in folder.source_tokens and folder.config["decoder_start_token"] != "<s>"


def _tags_by_code(folder: Folder, pattern: re.Pattern[str]) -> dict[str, str]:
    found = filter(None, map(pattern.fullmatch, folder.source_vocabularies[0]))
    return {next(filter(None, match.groups())): match[0] for match in found}


def _tag(folder: Folder, tags: dict[str, str], option: str, code: str) -> str:
    if code in tags.values():
        return code
    if code not in tags:
        close = difflib.get_close_matches(code, tags, 3, 0.3) or list(tags)[:3]
        raise InputError(
            f"-{option}: {folder.path} has no language {code!r}; its codes are such as {', '.join(close)}."
        )
    return tags[code]
