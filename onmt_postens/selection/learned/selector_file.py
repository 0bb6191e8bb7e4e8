"""The file that `learn` writes and `--selector` reads. It holds numbers and names, and no code."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onmt_postens.candidates import SCORE_FIELDS
from onmt_postens.errors import InputError
from onmt_postens.files.json_file import read_json
from onmt_postens.files.streams import FilePath, display_name
from onmt_postens.files.validation import refuse_other_version, validated
from onmt_postens.scorers.answers.finders import ANSWER_OPTIONS
from onmt_postens.selection.learned.evidence import Needs
from onmt_postens.selection.learned.lexicon import digested
from onmt_postens.selection.learned.model import Model
from onmt_postens.selection.learned.ranker import Ranker
from onmt_postens.selection.learned.rivals import BestMember, Consensus
from onmt_postens.selection.learned.word_chances import WordChances
from onmt_postens.selection.tokens import PUNCTUATED
from onmt_postens.spelling import spelled

#: In version 1, the lexicon spells the n-grams out, and the default tokenizer leaves punctuation on words.
VERSION = 2
_MODELS = {model.family: model for model in (BestMember, Consensus, Ranker, WordChances)}
_MOST_CHARACTERS = 1 << 26
_SHAPE = "expected a selector, as `onmt_postens learn` writes"


@dataclass(frozen=True)
class Options:
    """The flags of `learn` that decide how a line is read."""

    tokenizer: str | None = None
    pool_temperature: float | None = None
    answers: bool | None = None
    answer_pattern: str | None = None
    answer_field: str | None = None

    def for_answers(self) -> dict[str, Any]:
        """Those of `ANSWER_OPTIONS` that were given."""
        return {name: value for name in ANSWER_OPTIONS if (value := getattr(self, name))}


@dataclass(frozen=True)
class Setting:
    """What the lines must be like."""

    #: The model's numbers by member follow this order.
    members: tuple[str, ...]
    #: The most candidates that one member gave for a line.
    pool_size: int = 1
    needs: Needs = Needs()
    options: Options = Options()
    #: The members that `--keep` left out. They are not decoded, and their candidates are passed over.
    dropped: tuple[str, ...] = ()


@dataclass(frozen=True)
class SelectorFile:
    setting: Setting
    model: Model
    #: What messages call it.
    name: str = field(default="the selector", compare=False)
    #: What `learn` found, unchecked. Selecting ignores it, and the report quotes it.
    learning: Any = field(default=None, compare=False, repr=False)

    def to_json(self, report: Mapping[str, Any]) -> str:
        """The file's text. `report` is its `learning`."""
        model = dataclasses.asdict(self.model)  # type: ignore[call-overload]
        record = {"version": VERSION, **dataclasses.asdict(self.setting), "learning": report, "model": model}
        return json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def read_selector(path: FilePath, encoding: str | None = None) -> SelectorFile:
    """The checked content of a selector file."""
    name = display_name(path)
    record = read_json(path, encoding, _MOST_CHARACTERS, _SHAPE)
    try:
        return SelectorFile(*_checked(record), name, record.get("learning"))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _checked(record: Any) -> tuple[Setting, Model]:
    if not isinstance(record, dict):
        raise InputError(_SHAPE)
    if "weights" in record:
        raise InputError(f"holds member weights; give it to {spelled('weights')}, or learn a selector")
    is_first = record.get("version") in (1, "1")
    if not is_first:
        refuse_other_version(record, VERSION)
    stored = record.get("model")
    family = stored.get("family") if isinstance(stored, dict) else None
    if "version" not in record or not isinstance(family, str):
        raise InputError(f'found no "version", or no "model" with a "family"; {_SHAPE}')
    if family not in _MODELS:
        raise InputError(f"the family {family[:40]!r} is none of {', '.join(_MODELS)}; upgrade onmt_postens")
    try:
        setting, model = validated(Setting, record), validated(_MODELS[family], stored, "model")
    except InputError as error:
        raise InputError(f"{str(error).removesuffix('.')}; {_SHAPE}") from None
    try:
        json.dumps(stored, allow_nan=False)
    except ValueError:
        raise InputError(f"the model holds NaN or infinity; {_SHAPE}") from None
    weights = model.weights()
    if not len(weights) == len(setting.members) == len(set(setting.members)):
        raise InputError(f'"members" must be {len(weights)} different names, in the order that they had')
    if weights.min(initial=0) < 0 or not weights.any() or not set(setting.needs.fields) <= set(SCORE_FIELDS):
        raise InputError(f"its members' votes or its needs are damaged; {_SHAPE}")
    return (_with_first_tokenizer(setting), _with_digests(model)) if is_first else (setting, model)


def _with_first_tokenizer(setting: Setting) -> Setting:
    if (setting.options.tokenizer or "default").lower() != "default":
        return setting
    return dataclasses.replace(setting, options=dataclasses.replace(setting.options, tokenizer=PUNCTUATED))


def _with_digests(model: Any) -> Any:
    if isinstance(model, WordChances):
        lexicon = {place: digested(counts) for place, counts in model.lexicon.items()}
        return dataclasses.replace(model, lexicon=lexicon)
    return (
        dataclasses.replace(model, words=_with_digests(model.words)) if isinstance(model, Ranker) else model
    )
