"""What a splice may not do. Each rule compares the new text with the two that it was cut from."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from onmt_postens.scorers.tokens import terms

Words = tuple[str, ...]

#: The same few texts are compared with many new ones.
_remembered = functools.lru_cache(maxsize=256)

_NEGATIONS = frozenset(
    """no not never none nor neither nobody nothing nowhere without cannot non unable unlikely
    deny denies denied denying refuse refuses refused refusing fail fails failed failing
    nicht kein keine keinen keinem keiner keines nie niemals nichts ohne
    ne pas jamais aucun aucune rien sans
    nunca nada nadie ni ningún ninguna sin não nem sem mai senza""".split()
)
_CONTRACTED = re.compile(r"n['’]t\b|^['’]t$|^n['’]")
_NUMBER_WORDS = frozenset(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million
    billion trillion mln bln dozen dozens hundreds thousands millions billions half twice
    first second third fourth fifth sixth seventh eighth ninth tenth""".split()
)
_LETTERS = re.compile(r"[^\W\d_]+")
_WRITTEN_PAIRS = re.compile(r"``|''|-[lr][rsc]b-", re.IGNORECASE)
#: Opening and closing brackets, and initial and final quotation marks.
_PAIRED_CATEGORIES = ("Ps", "Pe", "Pi", "Pf")
_STRAIGHT_QUOTES = '"＂'
#: These may be apostrophes instead: inside a word, in a clitic such as 's, or after a plural.
_APOSTROPHES = "'’＇`"
_INNER_APOSTROPHE = re.compile(r"(?<=\w)['’＇`](?=\w)|^['’](?=(s|t|d|m|re|ve|ll|em|\d\ds?)\b)", re.IGNORECASE)
_OPENS_SINGLE_QUOTE = re.compile(r"[‘‚]|(^|\s)(`(?!`)|['＇](?!(s|t|d|m|re|ve|ll|em)\b)[^\W\d])")


@functools.lru_cache(maxsize=1 << 16)
def is_negation(word: str) -> bool:
    folded = word.casefold()
    return bool(_CONTRACTED.search(folded)) or not _NEGATIONS.isdisjoint(_LETTERS.findall(folded))


@functools.lru_cache(maxsize=1 << 16)
def is_number(word: str) -> bool:
    """Digits in any script, Gigaword's # for a digit, and English number words."""
    digits = "#" in word or any(map(str.isdigit, word))
    return digits or not _NUMBER_WORDS.isdisjoint(_LETTERS.findall(word.casefold()))


@functools.lru_cache(maxsize=1 << 16)
def _paired_marks(word: str) -> tuple[str, ...]:
    """Its brackets and quotation marks in any script, and the Penn Treebank's spellings of them."""
    if _WRITTEN_PAIRS.fullmatch(word):
        return (word,)
    return tuple(
        character
        for character in _INNER_APOSTROPHE.sub("", word.replace("``", '"').replace("''", '"'))
        if character in _STRAIGHT_QUOTES + _APOSTROPHES
        or unicodedata.category(character) in _PAIRED_CATEGORIES
    )


def has_unknown_word(words: Words) -> bool:
    return any(word in ("<unk>", "UNK", "[UNK]") for word in words)


def allowed(new: Words, current: Words, donor: Words) -> bool:
    """Whether `new`, which is `current` with a piece of `donor` put in, passes every guard."""
    return all(
        guard(new, current, donor)
        for guard in (_keeps_negations, _keeps_numbers, _repeats_nothing, _keeps_brackets)
    )


def _repeats_nothing(new: Words, current: Words, donor: Words) -> bool:
    """No word, stem or pair of stems occurs more often than in one of the two."""
    # Written words count too, since ROUGE's stems leave out punctuation.
    for units in (tuple, terms, _pairs_of_stems):
        ours, theirs = _repeats(units, current), _repeats(units, donor)
        if any(
            ours.get(unit, 0) < count > theirs.get(unit, 0) for unit, count in _repeats(units, new).items()
        ):
            return False
    return True


def _keeps_negations(new: Words, current: Words, donor: Words) -> bool:
    """All three have the same negations, and each still negates the words that it did."""
    is_alike = _marked(is_negation, current) == _marked(is_negation, donor) == _marked(is_negation, new)
    return is_alike and _keeps_neighbours(is_negation, new, current, donor)


def _keeps_numbers(new: Words, current: Words, donor: Words) -> bool:
    """The two do not disagree, and the numbers are all those of one of them, counting what they did."""
    in_current, in_donor = _marked(is_number, current), _marked(is_number, donor)
    if in_current and in_donor and in_current != in_donor:
        return False
    return _marked(is_number, new) in (in_current, in_donor) and _keeps_neighbours(
        is_number, new, current, donor
    )


def _keeps_brackets(new: Words, current: Words, donor: Words) -> bool:
    """No quotation or bracket is left half open."""
    quotes_singly = bool(_OPENS_SINGLE_QUOTE.search(" ".join((*current, *donor))))
    in_new, in_current, in_donor = (
        [
            mark
            for word in _marked(_paired_marks, text)
            for mark in _paired_marks(word)
            if quotes_singly or mark not in _APOSTROPHES
        ]
        for text in (new, current, donor)
    )
    return in_new in (in_current, in_donor)


def _keeps_neighbours(marked: Callable[[str], bool], new: Words, current: Words, donor: Words) -> bool:
    """Each marked word has the word before it and the two after it that it has in one of the two."""
    return _contexts(marked, new) <= _contexts(marked, current) | _contexts(marked, donor)


@_remembered
def _contexts(marked: Callable[[str], bool], text: Words) -> set[Words]:
    padded = ("", *text, "", "")
    return {padded[place : place + 4] for place in itertools.compress(itertools.count(), map(marked, text))}


@_remembered
def _marked(marked: Callable[[str], object], text: Words) -> Words:
    return tuple(filter(marked, text))


@_remembered
def _repeats(units: Callable[[Words], Iterable[Hashable]], text: Words) -> dict[Hashable, int]:
    return {unit: count for unit, count in Counter(units(text)).items() if count > 1}


def _pairs_of_stems(text: Words) -> Iterable[tuple[str, str]]:
    return itertools.pairwise(terms(text))
