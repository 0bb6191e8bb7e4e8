"""Finds the subword models in or beside a CTranslate2 folder, which itself does not say what they are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_postens.members.ctranslate2.folder import Folder, package_folder, read_object
from onmt_postens.members.subwords.model import (
    ADDED_WORD,
    LEAST_SHARE_OF_WORDS,
    SubwordModel,
    read_subword_model,
    share_known,
    why_passed_over,
)

SPACE_MARK = "▁"
_BPE_MARK = "@@"
_JOINER = "￭"
_FILE_NAME = re.compile(r"\.(model|spm|bpe|codes?|merges)$|^(bpe[._-]?)?codes\b", re.IGNORECASE)
_SIDE_IN_NAME = {
    "src": re.compile(r"(?<![a-z])(source|src)(?![a-z])", re.IGNORECASE),
    "tgt": re.compile(r"(?<![a-z])(target|tgt|trg)(?![a-z])", re.IGNORECASE),
}
_LARGEST_FILE = 64 << 20
#: The share of a model's pieces that a vocabulary of both sides must hold. A file in the parent folder may
#: be a neighbour's, and two models of one language share many pieces.
_LEAST_SHARE_INSIDE, _LEAST_SHARE_BESIDE = 0.5, 0.9


@dataclass(frozen=True)
class FoundSubwords:
    source: SubwordModel | None = None
    target: SubwordModel | None = None
    #: Several that fit the source alike, so that none was taken.
    rivals: Sequence[Path] = ()
    #: Hugging Face's tokenizer.json, where there is no other model.
    tokenizer: Path | None = None
    #: Where none was found: the folder's files that are named like one.
    unfit: Sequence[Path] = ()

    @property
    def files(self) -> list[Path]:
        paths = [model.path for model in (self.source, self.target) if model]
        return [self.tokenizer] if self.tokenizer else list(dict.fromkeys(paths))


def has_byte_pieces(folder: Folder) -> bool:
    """Whether its tokens are those of GPT-2's kind of BPE, as BART's are."""
    return _has_mark(folder.source_vocabularies[0], "Ġ")


def find_subwords(folder: Folder) -> FoundSubwords:
    """They are told by their pieces, since their files have all sorts of names."""
    inside = dict.fromkeys([folder.path.absolute(), package_folder(folder.path)], _LEAST_SHARE_INSIDE)
    places = {folder.path.resolve().parent: _LEAST_SHARE_BESIDE} | inside
    for place in sorted(places, key=places.__getitem__):
        models = list(filter(None, map(read_subword_model, _named_like_models(place))))
        sources, targets = (_fitting(models, side, folder, places[place]) for side in _SIDE_IN_NAME)
        if len(sources) > 1:
            return FoundSubwords(rivals=[model.path for model in sources])
        if sources:
            # Joining pieces takes no more than their marks, so the source's model can stand in.
            same_kind = [model for model in targets if model.kind == sources[0].kind]
            return FoundSubwords(sources[0], (same_kind or sources)[0])
        if place in inside and (place / "tokenizer.json").is_file():
            return FoundSubwords(tokenizer=place / "tokenizer.json")
    return FoundSubwords(unfit=[path for place in inside for path in _named_like_models(place)])


def subword_fault(found: FoundSubwords, folder: Folder) -> str | None:
    """What is amiss with its subword model, if its tokens show that it has one."""
    vocabulary = folder.source_vocabularies[0]
    if found.source and found.target and found.source.kind == "bpe":
        # Codes that are cut off between two lines look whole, and all their pieces fit.
        words = {_without_marks(token) for token in vocabulary if not ADDED_WORD.fullmatch(token)}
        merged = {word for word in words if len(word) > 1}
        lacking = merged - set(map(_without_marks, found.source.pieces + found.target.pieces))
        if len(lacking) > (1 - LEAST_SHARE_OF_WORDS) * len(merged):
            return (
                f"{found.source.path} lacks {len(lacking):,} of its vocabulary's pieces, so it may be cut off"
            )
    if found.files or folder.features:
        return None
    if has_byte_pieces(folder):
        return "its tokenizer.json was not found"
    if found.rivals:
        return f"{' and '.join(map(str, found.rivals))} fit it alike"
    if not _kinds_of(vocabulary):
        return None
    return " and ".join(map(why_passed_over, found.unfit)) or "its subword model was not found"


def stored_options(found: FoundSubwords, folder: Folder) -> dict[str, Any]:
    """What a checkpoint trained with these subword models would store. A missing one has an empty path."""
    vocabularies = {"src": folder.source_vocabularies[0], "tgt": folder.target_vocabulary}
    kinds = [found.source.kind] if found.source else _kinds_of(vocabularies["src"])
    if not kinds:
        return {}
    options: dict[str, Any] = {
        "src_subword_model": str(found.source.path) if found.source else "",
        "tgt_subword_model": str(found.target.path) if found.target else "",
    }
    if not _has_mark(vocabularies["src"], _JOINER):
        return options | {"transforms": kinds[:1]}
    for side, vocabulary in vocabularies.items():
        options[f"{side}_subword_type"] = kinds[0]
        options[f"{side}_onmttok_kwargs"] = repr(_opennmt_tokenizer_options(vocabulary))
    return options | {"transforms": ["onmt_tokenize"]}


def moses_languages(found: FoundSubwords, folder: Folder) -> tuple[str, str] | None:
    """The source's and the target's, for an Argos package with BPE codes."""
    metadata = package_folder(folder.path) / "metadata.json"
    if not (found.source and found.source.kind == "bpe" and metadata.is_file()):
        return None
    source, target = map(read_object(metadata).get, ("from_code", "to_code"))
    return (str(source), str(target)) if source and target else None


def _opennmt_tokenizer_options(vocabulary: Sequence[str]) -> dict[str, Any]:
    """What the tokens show of them. The aggressive mode never leaves a letter beside a hyphen or a digit."""
    words = [token for token in vocabulary if "｟" not in token]
    is_conservative = any(re.search(r"[^\W\d_][-\d]|[-\d][^\W\d_]|\d[.,]\d", token) for token in words)
    return {
        "mode": "conservative" if is_conservative else "aggressive",
        "joiner_annotate": True,
        "case_markup": "｟mrk_case_modifier_C｠" in vocabulary,
    }


def _has_mark(vocabulary: Sequence[str], mark: str) -> bool:
    """A vocabulary of words may hold a stray one."""
    return sum(mark in token for token in vocabulary) > 0.02 * len(vocabulary)


def _kinds_of(vocabulary: Sequence[str]) -> list[str]:
    """The kinds of subword model that can have cut these tokens, the likelier first."""
    if _has_mark(vocabulary, _JOINER):
        return ["bpe", "sentencepiece"]
    marks = {"sentencepiece": SPACE_MARK, "bpe": _BPE_MARK}
    return [kind for kind, mark in marks.items() if _has_mark(vocabulary, mark)]


def _fitting(
    models: Sequence[SubwordModel], side: str, folder: Folder, least_share: float
) -> list[SubwordModel]:
    """One model, or several if neither their names nor their pieces tell them apart."""
    if not models:
        return []
    vocabulary = folder.source_vocabularies[0] if side == "src" else folder.target_vocabulary
    # Marian's joins the pieces of the source's model and the target's.
    may_be_joined = folder.source_vocabularies[0] == folder.target_vocabulary
    # In a script without spaces, the mark may stand almost only alone.
    kinds = _kinds_of(vocabulary) or (["sentencepiece"] if SPACE_MARK in vocabulary else [])
    other_side = _SIDE_IN_NAME["tgt" if side == "src" else "src"]
    distinct = {frozenset(model.pieces): model for model in models if not other_side.search(model.path.name)}
    fitting = [
        model
        for model in distinct.values()
        if model.kind in kinds
        and (
            model.fit(vocabulary) or (may_be_joined and share_known(model.pieces, vocabulary) >= least_share)
        )
    ]
    return [model for model in fitting if _SIDE_IN_NAME[side].search(model.path.name)] or fitting


def _without_marks(token: str) -> str:
    return token.removesuffix(_BPE_MARK).removesuffix("</w>").strip(_JOINER)


def _named_like_models(place: Path) -> list[Path]:
    files = [path for path in sorted(place.glob("*")) if _FILE_NAME.search(path.name) and path.is_file()]
    return [path for path in files if path.stat().st_size <= _LARGEST_FILE]
