"""Finds the subword models in or beside a CTranslate2 folder, which itself does not say what they are."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from onmt_postens.decoder.subword_kinds import subword_kind
from onmt_postens.members.ctranslate2.folder import Folder, package_folder, read_object
from onmt_postens.members.subwords.files import ADDED_WORD

SPACE_MARK = "▁"
_BPE_MARK = "@@"
_JOINER = "￭"
_FILE_NAME = re.compile(r"\.(model|spm|bpe|codes?|merges)$|^(bpe[._-]?)?codes\b", re.IGNORECASE)
_SIDE_IN_NAME = {
    "src": re.compile(r"(?<![a-z])(source|src)(?![a-z])", re.IGNORECASE),
    "tgt": re.compile(r"(?<![a-z])(target|tgt|trg)(?![a-z])", re.IGNORECASE),
}
_LARGEST_FILE = 64 << 20
#: The share of tokens that a file must have in common with the vocabulary. A file in the parent folder may
#: be a neighbour's, and two models of one language share many pieces.
_LEAST_FIT_INSIDE, _LEAST_FIT_BESIDE = 0.5, 0.9
#: The share of a vocabulary that whole BPE codes can make.
_LEAST_MERGED = 0.9


class SubwordModel(NamedTuple):
    path: Path
    #: "sentencepiece" or "bpe".
    kind: str
    pieces: frozenset[str]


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
    vocabularies = {"src": folder.source_vocabularies[0], "tgt": folder.target_vocabulary}
    inside = dict.fromkeys([folder.path.absolute(), package_folder(folder.path)], _LEAST_FIT_INSIDE)
    places = {folder.path.resolve().parent: _LEAST_FIT_BESIDE} | inside
    for place in sorted(places, key=places.__getitem__):
        read = (_read_model(path, path.stat().st_mtime_ns) for path in _named_like_models(place))
        models = list(filter(None, read))
        sources, targets = (
            _best_fits(models, side, vocabulary, places[place]) for side, vocabulary in vocabularies.items()
        )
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
        bare = {_without_marks(token) for token in vocabulary if not ADDED_WORD.fullmatch(token)}
        merged = {token for token in bare if len(token) > 1}
        lacking = merged - found.source.pieces - found.target.pieces
        if len(lacking) > (1 - _LEAST_MERGED) * len(merged):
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
    faults = (
        f"{path} {'does not match its vocabulary' if subword_kind(path) else 'is damaged'}"
        for path in found.unfit
    )
    return " and ".join(faults) or "its subword model was not found"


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


def _best_fits(
    models: Sequence[SubwordModel], side: str, vocabulary: Sequence[str], least_fit: float
) -> list[SubwordModel]:
    """One model, or several if neither their names nor their pieces tell them apart."""
    if not models:
        return []
    # In a script without spaces, the mark may stand almost only alone.
    kinds = _kinds_of(vocabulary) or (["sentencepiece"] if SPACE_MARK in vocabulary else [])
    bare = {_without_marks(token) for token in vocabulary if not re.fullmatch("<.+>", token)}
    other_side = _SIDE_IN_NAME["tgt" if side == "src" else "src"]
    fits = {}
    for model in {model.pieces: model for model in models if not other_side.search(model.path.name)}.values():
        common = len(model.pieces & bare)
        if model.kind in kinds and common >= max(1, least_fit * min(len(model.pieces), len(bare))):
            fits[model] = common / min(len(model.pieces), len(bare))
    if named := [model for model in fits if _SIDE_IN_NAME[side].search(model.path.name)]:
        fits = {model: fits[model] for model in named}
    return [model for model, fit in fits.items() if fit > max(fits.values()) - 0.03]


def _without_marks(token: str) -> str:
    return token.removesuffix(_BPE_MARK).removesuffix("</w>").strip(SPACE_MARK + _JOINER)


def _named_like_models(place: Path) -> list[Path]:
    files = [path for path in sorted(place.glob("*")) if _FILE_NAME.search(path.name) and path.is_file()]
    return [path for path in files if path.stat().st_size <= _LARGEST_FILE]


@functools.lru_cache(maxsize=16)
def _read_model(path: Path, _modified: int) -> SubwordModel | None:
    """None for a file that is no subword model."""
    import sentencepiece

    try:
        content = path.read_bytes()
        if content.startswith(b"\n"):  # SentencePiece's protocol buffer
            if not subword_kind(path):
                return None
            model = sentencepiece.SentencePieceProcessor(model_proto=content)
            kind, pieces = "sentencepiece", model.id_to_piece(list(range(model.get_piece_size())))
        else:
            merges = [line.split()[:2] for line in content.decode().split("\n") if not line.startswith("#v")]
            kind, pieces = "bpe", [piece for merge in merges for piece in (*merge, "".join(merge))]
    except (OSError, RuntimeError, UnicodeDecodeError):
        return None
    bare = frozenset(_without_marks(piece) for piece in pieces if not re.fullmatch("<.+>", piece))
    return SubwordModel(path, kind, bare)
