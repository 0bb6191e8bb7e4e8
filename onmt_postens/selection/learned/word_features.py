"""What a line says of each word and word pair that its candidates hold. Every feature is [ngrams]."""

from typing import Any

import numpy as np

from onmt_postens.selection.learned.evidence import Evidence, Features, remembered
from onmt_postens.selection.learned.holdings import WordHoldings

_UNKNOWN = "unk"
#: Keeps the logarithm of a tiny share from dominating.
_LEAST_SHARE = 0.003


@remembered
def word_features(seen: Evidence) -> list[Features]:
    """Those that no fit changes, for single words and for pairs."""
    votes = seen.by_text(seen.votes())
    word_share, by_order = seen.words[0].over_holders(votes), []
    for words, support in zip(seen.words, seen.member_support, strict=True):
        share = words.over_holders(votes)
        features = _votes(seen, words, support, share, word_share)
        features |= _in_candidates(seen, words, share, word_share)
        if seen.sources is not None:
            features |= _in_source(seen, words, word_share)
        # They are most of what `learn` holds in memory.
        by_order.append(
            {name: own if own.dtype == bool else own.astype("f") for name, own in features.items()}
        )
    return by_order


def _votes(
    seen: Evidence, words: WordHoldings, support: Any, share: np.ndarray, word_share: np.ndarray
) -> Features:
    lines = seen.lines
    present = np.bincount(np.unique(lines.of * seen.member_count + seen.owners) // seen.member_count)
    members = (support > 0).getnnz(axis=1) / present[words.lines]
    features = {
        "vote": share,
        "log vote": np.log(share + _LEAST_SHARE),
        "unanimous": share > 0.999,
        "members": members,
        "log members": np.log(members + _LEAST_SHARE),
        "strongest member": support.max(axis=1).toarray()[:, 0],
        "first-ranked": words.over_holders(seen.by_text(lines.shares(seen.ranks == 0))),
        "given its first word": _ratio(share, word_share[words.firsts]),
        "given its last word": _ratio(share, word_share[words.lasts]),
    }
    if (log_probs := seen.scores.get("log_prob")) is not None:
        odds = np.exp(log_probs - lines.highest(log_probs)[lines.of])
        probability = words.over_holders(seen.by_text(lines.shares(odds)))
        features |= {"probability": probability, "log probability": np.log(probability + _LEAST_SHARE)}
    return features


def _in_candidates(
    seen: Evidence, words: WordHoldings, share: np.ndarray, word_share: np.ndarray
) -> Features:
    votes = seen.by_text(seen.votes())
    length = np.bincount(seen.text_lines, votes * words.lengths)[words.lines] + 1
    holders_length, holders_vote = words.lengths[words.rows], votes[words.rows]  # [occurrences]

    def mean(by_occurrence: np.ndarray) -> np.ndarray:
        return _ratio(np.bincount(words.columns, by_occurrence * holders_vote, len(share)), share)

    is_unknown = np.array([stem == _UNKNOWN for stem in words.stems], bool)
    letters = np.fromiter(map(len, words.stems), float)
    return {
        "repeat": words.repeats > 0,
        "unknown": is_unknown[words.firsts] | is_unknown[words.lasts],
        "letters": np.log(letters[words.firsts] + (words.order - 1) * (1 + letters[words.lasts])),
        "place": mean(words.starts) / length,
        "at the start": mean(words.starts == 0),
        "at the end": mean(words.starts + words.order == holders_length),
        "holders' length": np.log((mean(holders_length) + 1) / length),
        "line's length": np.log(length),
        "line's agreement": np.bincount(seen.words[0].lines, word_share**2)[words.lines] / length,
    }


def _in_source(seen: Evidence, words: WordHoldings, word_share: np.ndarray) -> Features:
    singles, starts, source_length = seen.words[0], words.source_starts, words.source_lengths[words.lines]
    first_found, last_found = singles.in_source[words.firsts], singles.in_source[words.lasts]
    gaps = (
        first_found * last_found * (singles.source_starts[words.lasts] - singles.source_starts[words.firsts])
    )
    neighbours = np.append(word_share, 0)
    copied, whole = (np.bincount(singles.lines, own) for own in (word_share * singles.in_source, word_share))
    return {
        "in source": words.in_source,
        "log place in source": np.log1p(starts),
        "place in source": starts / (source_length + 1),
        "vote before it in source": neighbours[words.before],
        "vote after it in source": neighbours[words.after],
        "first word in source": first_found,
        "last word in source": last_found,
        "skips source words": gaps > 1,
        "skips few source words": (gaps > 1) / np.maximum(gaps, 1),
        "reverses source words": gaps < 0,
        "source's length": np.log1p(source_length),
        "line's copying": (copied / (whole + 1))[words.lines],
    }


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.maximum(wholes, 1e-300)
