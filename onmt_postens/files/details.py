"""Candidates as JSON Lines: what `--details` writes, and what `select` reads."""

import dataclasses
import json
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

from onmt_postens.candidates import Candidate, Selection, Usage
from onmt_postens.errors import InputError
from onmt_postens.files.lines import half_character, without_line_ends
from onmt_postens.files.validation import refuse_other_version, validated

VERSION = 1

_OPTIONAL = {
    field.name: field.default
    for field in dataclasses.fields(Candidate)
    if field.name not in ("text", "member", "outside_scores", "fields")
}
_WRITTEN_TYPES: dict[str, Any] = dict.fromkeys(_OPTIONAL, float) | {
    "text": str,
    "member": str,
    "rank": int,
    "length": int,
    "prompt_tokens": int,
    "completion_tokens": int,
    "sampled": bool,
    "finish_reason": str,
    "outside_scores": dict,
}
# What json leaves raw, though some readers split lines at it or UTF-8 cannot hold it.
_UNSAFE = re.compile("[\x85\u2028\u2029\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_SHAPE = 'expected {"candidates": [...]} or a list, of strings or of objects with a "text"'


def details_line(
    line_number: int,
    method: str,
    candidates: Sequence[Candidate],
    selection: Selection,
    record_id: Any = None,
) -> str:
    """One line of strict JSON, without its newline. `line_number` counts from 1, "winner" from 0."""
    entries = []
    for candidate, score in zip(candidates, selection.scores, strict=True):
        entry: dict[str, Any] = {"text": candidate.text, "member": candidate.member, "score": _finite(score)}
        for key, default in _OPTIONAL.items():
            if (value := getattr(candidate, key)) != default:
                kind = _WRITTEN_TYPES[key]
                entry[key] = _finite(value) if kind is float else kind(value)
        if candidate.outside_scores:
            entry["outside_scores"] = {name: _finite(own) for name, own in candidate.outside_scores.items()}
        entries.append(entry)
    record: dict[str, Any] = {
        "version": VERSION,
        "line": line_number,
        "method": method,
        "text": selection.text,
        "winner": selection.index,
        "agreement": written_agreement(selection),
        "fused": selection.fused,
    }
    if record_id is not None:
        record["id"] = record_id
    if selection.fused:
        record["pieces"] = selection.pieces
    if selection.vetoed is not None:
        record["vetoed"] = selection.vetoed
    if selection.reasons:
        record |= explanation(selection)
    if selection.answers:
        record["answer"] = selection.answer
        for entry, answer in zip(entries, selection.answers, strict=True):
            entry["answer"] = answer
    if usage := _usage(candidates):
        record["usage"] = usage
    record["candidates"] = entries
    return one_json_line(record)


def _usage(candidates: Sequence[Candidate]) -> dict[str, dict[str, int]]:
    """By member, over the candidates whose tokens were counted."""
    counted: dict[str, list[Candidate]] = {}
    for each in candidates:
        if each.prompt_tokens or each.completion_tokens:
            counted.setdefault(each.member, []).append(each)
    return {member: dataclasses.asdict(Usage.of(own)) for member, own in counted.items()}


def written_agreement(selection: Selection) -> float | None:
    return None if selection.agreement is None else round(selection.agreement, 6)


def one_json_line(record: dict[str, Any] | list[Any]) -> str:
    text = _ENCODER.encode(record)
    return text if text.isascii() else _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def explanation(selection: Selection) -> dict[str, Any]:
    """The keys that say why it won, as JSON holds them."""
    reasons = [
        {"cause": cause, "amount": _finite(float(f"{amount:.6g}"))} for cause, amount in selection.reasons
    ]
    return {"runner_up": selection.runner_up, "reasons": reasons}


def parse_candidates(line: str) -> list[Candidate] | list[str]:
    """One line's candidates, as strings if that is all it holds. The caller adds the place to errors."""
    record = _record(line)
    if isinstance(record, dict):
        if "candidates" not in record:
            raise InputError(f"found the keys {_shown(list(record))}; {_SHAPE}")
        is_details, record = "winner" in record, record["candidates"]
        for entry in record if is_details and isinstance(record, list) else ():
            if isinstance(entry, dict):  # An earlier selection's, which is no score of the candidate's own.
                entry.pop("score", None)
    if not isinstance(record, list):
        raise InputError(f"found {_shown(record)}; {_SHAPE}")
    plain = set(map(type, record)) <= {str}
    candidates = record if plain else [candidate_from(entry, place) for place, entry in enumerate(record, 1)]
    if "\\ud" in line or "\\uD" in line:
        _refuse_surrogates("".join(record if plain else [candidate.text for candidate in candidates]))
    return candidates


def parse_winner(line: str) -> str:
    """The text that a line of details chose, as it stands in the output."""
    record = _record(line)
    if not (isinstance(record, dict) and isinstance(record.get("text"), str)):
        raise InputError(f'found {_shown(record)}; expected a line of --details, with a "text"')
    _refuse_surrogates(record["text"])
    return without_line_ends(record["text"])


def _record(line: str) -> Any:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        reason = (
            f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
        )
        raise InputError(f"not valid JSON ({reason}); each line must be one whole JSON value") from None
    if isinstance(record, dict):
        refuse_other_version(record, VERSION)
    return record


def _refuse_surrogates(text: str) -> None:
    if half := half_character(text):
        raise InputError(f"a text holds {half}, which is half of a character; remove it")


def candidate_from(entry: Any, place: int) -> Candidate:
    """A string or an object as a checked `Candidate`. `place` counts from 1, for errors."""
    if isinstance(entry, str):
        return Candidate(entry)
    if not isinstance(entry, dict):
        raise InputError(f"candidate {place} is {_shown(entry)}; {_SHAPE}")
    whole = None if entry.keys() <= _WRITTEN_TYPES.keys() else entry
    if fields := _fields_as_written(entry):
        return Candidate(**fields, fields=whole)
    from onmt_postens.files.schemas import CandidateObject

    try:
        return Candidate(**validated(CandidateObject, entry), fields=whole)
    except InputError as error:
        raise InputError(f"candidate {place}: {error}") from None


def _fields_as_written(entry: dict[str, Any]) -> dict[str, Any] | None:
    """The fields, if all are as `--details` writes them. Such files need not wait for pydantic."""
    fields = {}
    for key, value in entry.items():
        if kind := _WRITTEN_TYPES.get(key):
            if (
                type(value) is not kind
                or (kind is int and value < 0)
                or (kind is float and math.isnan(value))
                or (key == "weight" and not 0 <= value < math.inf)
                or (kind is dict and not _are_plain_scores(value))
            ):
                return None
            fields[key] = dict(value) if kind is dict else value
    return fields if "text" in fields else None


def _are_plain_scores(scores: dict[Any, Any]) -> bool:
    return bool(scores) and all(
        type(name) is str and type(score) is float and math.isfinite(score) for name, score in scores.items()
    )


def _finite(number: float) -> float | None:
    """JSON has neither infinity nor NaN; the largest float keeps infinity's place in any ranking."""
    return None if math.isnan(number) else max(-sys.float_info.max, min(float(number), sys.float_info.max))


def _shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 60 else text[:57] + "..."
