"""Tells a source in the wrong case or tokenisation from one that only has rare words."""

import re
from collections import Counter
from collections.abc import Collection

#: The punctuation around a word, and an English clitic. A hyphen or a full stop inside it is part of it,
#: and so is #, Gigaword's digit.
_PARTS = re.compile(r"([^\w#]*)(.*?)('s|n't)?([^\w#]*)", re.DOTALL)
#: Of all the tokens. In the Gigaword test set, which is in its models' form, under 0.2% could be mended.
_MANY_MENDED = 0.1
_FEWEST_MENDED = 4


def misfit(tokens: Counter[str], vocabulary: Collection[str]) -> str | None:
    """What the source needs, with an example, if that would make it fit a vocabulary of whole words."""
    known = frozenset(vocabulary)
    unknown = {token: count for token, count in tokens.items() if token not in known}
    # A vocabulary with capitals lacks names such as Green, though it has their lower case.
    has_capitals = sum(word.istitle() for word in known) > 0.01 * len(known)
    mended = {}
    for token in unknown:
        forms = [token] if has_capitals and not token.isupper() else [token, token.lower()]
        ways = (way for form in forms for way in ([form], _split(form)))
        if found := next(filter(known.issuperset, ways), None):
            mended[token] = " ".join(found)
    gain, total = sum(map(unknown.__getitem__, mended)), tokens.total()
    if gain < max(_FEWEST_MENDED, _MANY_MENDED * total) or 2 * (sum(unknown.values()) - gain) > total:
        return None
    cures = {
        "lower-case it": any(
            token != token.lower() and form == form.lower() for token, form in mended.items()
        ),
        "split off its punctuation": any(" " in form for form in mended.values()),
    }
    example = max(mended, key=unknown.__getitem__)
    return (
        f"{gain:,} of the source's {total:,} words are unknown only in their form ({example!r} for "
        f"{mended[example]!r}); {' and '.join(cure for cure, needed in cures.items() if needed)}"
    )


def _split(token: str) -> list[str]:
    parts = _PARTS.fullmatch(token)
    assert parts
    before, word, clitic, after = parts.groups()
    return [*before, *filter(None, (word, clitic)), *after]
