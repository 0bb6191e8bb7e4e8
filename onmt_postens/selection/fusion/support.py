"""Which splices are vouched for: small ones that the source has, or that come from a text built alike.

The rules use no word lists and no utility, so they are the same in any language and for any aim.
"""

import functools
import unicodedata
from collections.abc import Sequence

from onmt_postens.selection.fusion.splices import Splice, Words

MOST_ADDED_WORDS = 4
#: The share of the votes that must have the new words between the same two neighbours.
LEAST_SUPPORT = 0.25
#: How many words next to the splice, both sides together, the donor must share with the text.
LEAST_CONTEXT = 3
#: The share of the text's nearby words that the donor must hold.
_LEAST_LIKENESS = 0.6
#: "Nearby" is within so many words: a whole headline, or about a sentence of a longer text.
_REACH = 10
#: A shorter word is taken for a function word. Words that start with the same so many are forms of one.
_STEM_LETTERS = 4


class Support:
    """One line's distinct texts, with their votes, and its source if there is one."""

    def __init__(self, texts: Sequence[Words], votes: Sequence[float], source: str | None = None) -> None:
        self._source = _phrase(*map(_bare, (source or "").split()))
        self._votes = {_phrase("", *text, ""): vote for text, vote in zip(texts, votes, strict=True)}
        self._least_votes = LEAST_SUPPORT * sum(votes) - 1e-9

    def vouches_for(self, current: Words, donor: Words, splice: Splice) -> bool:
        _, _, donor_start, donor_stop = splice
        if not _is_small(current, donor, splice) or _says_twice(current, donor, splice):
            return False
        return self._is_in_source(current, donor, splice) or (
            _has_context(current, donor, splice)
            and _is_built_alike(current, donor, splice)
            and self._votes_for(("", *donor, "")[donor_start : donor_stop + 2]) >= self._least_votes
        )

    def _is_in_source(self, current: Words, donor: Words, splice: Splice) -> bool:
        """The source has the new words beside the word that they go with, as in "cargo ship"."""
        start, stop, donor_start, donor_stop = splice
        added = donor[donor_start:donor_stop]
        if start == 0 and len(added) > 2:  # More would be a subject or a clause of their own.
            return False
        if stop == len(current):
            phrases = [added] if _stem(added[-1]) else []
        else:
            phrases = [(*added, current[stop])]
            if start and not _stem(added[0]):
                phrases.append((current[start - 1], *added))
        return any(_phrase(*map(_bare, phrase)) in self._source for phrase in phrases)

    def _votes_for(self, words: Words) -> float:
        phrase = _phrase(*words)
        return sum(vote for text, vote in self._votes.items() if phrase in text)


def _phrase(*words: str) -> str:
    """A string that is part of another only by whole words. An empty word stands for a text's edge."""
    return f" {' '.join(words)} "


def _is_small(current: Words, donor: Words, splice: Splice) -> bool:
    """It adds a few words, or puts one content word for another. Cuts lose facts and break names."""
    start, stop, donor_start, donor_stop = splice
    removed, added = current[start:stop], donor[donor_start:donor_stop]
    is_last = stop == len(current)
    if not removed:
        # No word follows to show that the donor's ending fits, so it must be a phrase such as "in paris".
        if is_last and added and _stem(added[0]):
            return False
        return len(added) <= MOST_ADDED_WORDS and any(map(_stem, added))
    if start == 0 or is_last or len(removed) != 1 or len(added) != 1:
        return False
    old, new = removed[0], added[0]
    # One letter more than a stem leaves out most auxiliaries and prepositions: "will", "sein", "from".
    return min(len(_bare(old)), len(_bare(new))) > _STEM_LETTERS and _dress(old) == _dress(new)


def _has_context(current: Words, donor: Words, splice: Splice) -> bool:
    """The two texts agree for some words on both sides, or else the splice is half of a larger change."""
    start, stop, donor_start, donor_stop = splice
    # Longer sentences have longer dependencies.
    least_on_a_side = min(1 + len(current) // 12, 3)
    total = 0
    for ours, theirs in (
        (current[:start][::-1], donor[:donor_start][::-1]),
        (current[stop:], donor[donor_stop:]),
    ):
        shared = 0
        while shared < min(len(ours), len(theirs)) and ours[shared] == theirs[shared]:
            shared += 1
        # A lone "to" may be a preposition in one text and part of a verb in the other.
        is_weak = shared < least_on_a_side or (shared == 1 and not _stem(ours[0]))
        if is_weak and ours != theirs:
            return False
        total += shared
    return total >= LEAST_CONTEXT


def _is_built_alike(current: Words, donor: Words, splice: Splice) -> bool:
    """Nearby, the donor has most of the text's words and none in another form."""
    start, stop, donor_start, donor_stop = splice
    first, last = max(start - _REACH, 0), stop + _REACH
    kept = current[first:start] + current[stop:last]
    theirs = donor[max(donor_start - _REACH, 0) : donor_stop + _REACH]
    if sum(word in theirs for word in kept) < _LEAST_LIKENESS * len(kept):
        return False
    # "killing" for "kills" shows another sentence structure, in which alone the new words may fit.
    forms = {_stem(word): _bare(word) for word in current[first:last] if _stem(word)}
    return all(forms.get(_stem(word), _bare(word)) == _bare(word) for word in theirs)


def _says_twice(current: Words, donor: Words, splice: Splice) -> bool:
    """Whether a content word would come twice nearby, in any form."""
    start, stop, donor_start, donor_stop = splice
    nearby = (
        current[max(start - _REACH, 0) : start]
        + donor[donor_start:donor_stop]
        + current[stop : stop + _REACH]
    )
    stems = list(filter(None, map(_stem, nearby)))
    return len(set(stems)) < len(stems)


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P")


@functools.lru_cache(maxsize=1 << 16)
def _bare(word: str) -> str:
    return word.strip("".join(filter(_is_punctuation, word))).casefold()


def _stem(word: str) -> str:
    """Its first letters; empty for a function word. An abbreviation such as "u.s." is not one."""
    bare = _bare(word)
    return bare[:_STEM_LETTERS] if len(bare) >= _STEM_LETTERS or "." in bare else ""


def _dress(word: str) -> tuple[bool, str]:
    """Its capital and the punctuation at its end, which belong to its place in the sentence."""
    return word[0].isupper(), word[-1] if _is_punctuation(word[-1]) else ""
