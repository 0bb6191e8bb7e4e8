"""Porter's stemmer (1980), in the variant that ROUGE-1.5.5 applies.

It has the two later rules of Porter's own release (`bli`, `logi`). Its step 4 takes up to three suffixes in
turn where Porter's takes one, so `governmental` and `government` both become `govern`.
"""

from collections.abc import Mapping

_STEP_2 = {
    "ational": "ate", "tional": "tion", "ization": "ize", "ation": "ate", "ator": "ate", "izer": "ize",
    "alism": "al", "iveness": "ive", "fulness": "ful", "ousness": "ous", "anci": "ance", "enci": "ence",
    "alli": "al", "bli": "ble", "eli": "e", "entli": "ent", "ousli": "ous", "aliti": "al", "biliti": "ble",
    "iviti": "ive", "logi": "log",
}  # fmt: skip
_STEP_3 = {"alize": "al", "ative": "", "ful": "", "ical": "ic", "icate": "ic", "iciti": "ic", "ness": ""}
_STEP_4 = (
    "able", "al", "ance", "ant", "ate", "ement", "ence", "er", "ible", "ic", "ism", "iti", "ive", "ize", "ou",
    "ous",
)  # fmt: skip


class _Rules:
    """One step: the longest suffix that fits is replaced, if what precedes it has the measure."""

    def __init__(self, replacements: Mapping[str, str], least_measure: int) -> None:
        self._replacements = replacements
        self._suffixes = tuple(sorted(replacements, key=len, reverse=True))
        self._least_measure = least_measure

    def apply(self, word: str) -> str:
        if not word.endswith(self._suffixes):
            return word
        suffix = next(filter(word.endswith, self._suffixes))
        base = word[: -len(suffix)]
        return base + self._replacements[suffix] if _measure(base) >= self._least_measure else word


_DERIVATIONS = (
    _Rules(_STEP_2, 1),
    _Rules(_STEP_3, 1),
    _Rules(dict.fromkeys(_STEP_4, ""), 2),
    _Rules({"ment": ""}, 2),
)
_ENT = _Rules({"ent": ""}, 2)
_LETTER_KINDS = {code: "v" if chr(code) in "aeiou" else "c" for code in range(128)} | {ord("y"): "y"}


def stem(word: str) -> str:
    """The stem of a lower-case ASCII word. Words of up to three letters are their own stems."""
    if len(word) <= 3:
        return word
    word = _without_inflection(word)
    for rules in _DERIVATIONS:
        word = rules.apply(word)
    if not word.endswith(("sion", "tion")):
        word = _ENT.apply(word)
    elif _measure(word[:-3]) > 1:
        word = word[:-3]
    if word.endswith("e") and _measure(word[:-1]) > 0 and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word) > 1 else word


def _without_inflection(word: str) -> str:
    """Step 1: plurals, -ed, -ing and a final y."""
    if word.endswith(("sses", "ies")):
        word = word[:-2]
    elif word.endswith("s") and not word.endswith("ss"):
        word = word[:-1]

    if word.endswith("eed"):
        word = word[:-1] if _measure(word[:-3]) > 0 else word
    elif word.endswith(("ed", "ing")):
        base = word[:-2] if word.endswith("ed") else word[:-3]
        if "v" in _shape(base):
            if base.endswith(("at", "bl", "iz")) or _is_short(base):
                word = base + "e"
            elif base[-2:-1] == base[-1] and base[-1] not in "aeiouylsz":
                word = base[:-1]
            else:
                word = base

    return word[:-1] + "i" if word.endswith("y") and "v" in _shape(word[:-1]) else word


def _shape(word: str) -> str:
    """`c` or `v` for each letter. A y is a vowel after a consonant, and a consonant elsewhere."""
    shape = word.translate(_LETTER_KINDS)
    if "y" not in shape:
        return shape
    kinds = ["v"]
    for kind in shape:
        if kind == "y":
            kind = "v" if kinds[-1] == "c" else "c"
        kinds.append(kind)
    return "".join(kinds[1:])


def _measure(word: str) -> int:
    """Porter's m: how often a consonant follows a vowel."""
    return _shape(word).count("vc")


def _is_short(word: str) -> bool:
    """One closed syllable, as `hop` or `strip`, which needs its silent e."""
    shape = _shape(word)
    return shape.endswith("cvc") and shape.count("v") == 1 and word[-1] not in "wxy"
