"""How many training documents hold each word and word pair: in candidates, in references and in sources."""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from onmt_postens.scorers.tokens import terms
from onmt_postens.selection.learned.evidence import Evidence, Features, remembered
from onmt_postens.selection.learned.examples import Examples

#: By place, and then by an n-gram's `digest`, so that a selector's file spells out no word of the texts.
Lexicon = Mapping[str, Mapping[str, int]]

#: Rarer n-grams count as unseen. That keeps the file small, and no one line's wording in it.
LEAST_COUNT = 2
_MOST_NGRAMS = 100_000


def count_documents(parts: Sequence[Examples]) -> tuple[dict[str, dict[str, int]], list[Features]]:
    """The lexicon, and what `look_up` would find in it for each part without a line's own document.

    That is how a new line finds it: its own references must not vouch for its words.
    """
    held = [_held(each.seen, each.references) for each in parts]
    places = list(held[0])
    keys, ids = np.unique(
        np.concatenate([own[place][0] for place in places for own in held]), return_inverse=True
    )
    documents = [
        each.documents[own[place][1]] for place in places for each, own in zip(parts, held, strict=True)
    ]
    bounds = np.cumsum(list(map(len, documents)))
    # One number for an n-gram in a document.
    pairs = np.split(np.concatenate(documents) * len(keys) + ids, bounds[len(parts) - 1 : -1 : len(parts)])
    lexicon, found = {}, []
    for place, own in zip(places, map(np.unique, pairs), strict=True):
        counts = np.bincount(own % len(keys), minlength=len(keys))
        counts[np.argsort(-counts, kind="stable")[_MOST_NGRAMS:]] = 0
        is_common = counts >= LEAST_COUNT
        lexicon[place] = dict(zip(_in_hex(keys[is_common]), counts[is_common].tolist(), strict=True))
        is_own = np.append(own, -1)[np.searchsorted(own, pairs[0])] == pairs[0]
        others = counts[ids[: len(is_own)]] - is_own
        found.append(np.split(np.where(others < LEAST_COUNT, 0, others), bounds[: len(parts) - 1]))
    return lexicon, [dict(zip(places, own, strict=True)) for own in zip(*found, strict=True)]


@functools.lru_cache(maxsize=1 << 16)
def digest(ngram: str) -> str:
    return hashlib.blake2b(ngram.encode(errors="replace"), digest_size=8).hexdigest()


def digested(counts: Mapping[str, int]) -> dict[str, int]:
    """In the digests' order, since the n-grams' own would hint at their spelling."""
    return dict(sorted((digest(ngram), count) for ngram, count in counts.items()))


def look_up(lexicon: Lexicon, seen: Evidence) -> Features:
    """By place, the count of each of the words, and then of each of the pairs."""
    keys = _in_hex(_candidates_keys(seen))
    return {place: np.array([counts.get(key, 0) for key in keys], float) for place, counts in lexicon.items()}


@remembered
def _candidates_keys(seen: Evidence) -> np.ndarray:
    return _keys(spelling for words in seen.words for spelling in words.spellings())


@remembered
def _held(seen: Evidence, references: Sequence[Sequence[str]]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By place, the keys of its n-grams, and their lines."""
    held = {"candidates": (_candidates_keys(seen), np.concatenate([words.lines for words in seen.words]))}
    for place, lines in (("references", references), ("sources", [[each] for each in seen.plain_sources])):
        keys = [_keys({ngram for text in texts for ngram in _spelled(text)}) for texts in lines]
        held[place] = np.concatenate(keys), np.arange(len(keys), dtype=np.int32).repeat(list(map(len, keys)))
    return held


def _spelled(text: str) -> list[str]:
    """Its words and pairs, as `WordHoldings.spellings` has them."""
    stems = terms(text.split())
    return [*stems, *map(" ".join, itertools.pairwise(stems))]


def _keys(ngrams: Iterable[str]) -> np.ndarray:
    """Their digests, as numbers."""
    return np.frombuffer(bytes.fromhex("".join(map(digest, ngrams))), ">u8").astype(np.uint64)


def _in_hex(keys: np.ndarray) -> list[str]:
    return keys.astype(">u8").tobytes().hex(" ", 8).split()
