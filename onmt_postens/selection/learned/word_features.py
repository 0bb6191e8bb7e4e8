"""What a line says of each word and word pair that its candidates hold. Every feature is [ngrams]."""

import numpy as np

from onmt_postens.selection.learned.evidence import Evidence, Features, once_a_line

_UNKNOWN = "unk"
#: Keeps the logarithm of a tiny share from dominating.
_LEAST_SHARE = 0.003


@once_a_line
def word_features(line: Evidence) -> Features:
    """Those that no fit changes."""
    votes = line.by_text(line.votes())
    share = line.words.over_holders(votes)
    features = _votes(line, share) | _in_candidates(line, votes, share)
    return features if line.source is None else features | _in_source(line, share)


def _votes(line: Evidence, share: np.ndarray) -> Features:
    words, support = line.words, line.member_support
    members = np.count_nonzero(support, axis=1) / len(set(line.owners.tolist()))
    firsts = line.ranks == 0
    features = {
        "vote": share,
        "log vote": np.log(share + _LEAST_SHARE),
        "unanimous": share > 0.999,
        "members": members,
        "log members": np.log(members + _LEAST_SHARE),
        "strongest member": support.max(axis=1, initial=0),
        "first-ranked": words.over_holders(line.by_text(firsts / firsts.sum())),
        "given its first word": _ratio(share, share[words.firsts]),
        "given its last word": _ratio(share, share[words.lasts]),
    }
    if "log_prob" in line.scores:
        odds = np.exp(line.scores["log_prob"] - line.scores["log_prob"].max())
        probability = words.over_holders(line.by_text(odds / odds.sum()))
        features |= {"probability": probability, "log probability": np.log(probability + _LEAST_SHARE)}
    return features


def _in_candidates(line: Evidence, votes: np.ndarray, share: np.ndarray) -> Features:
    words = line.words
    length = votes @ words.lengths + 1
    holders_length = words.lengths[words.rows]  # [occurrences]

    def mean(by_occurrence: np.ndarray) -> np.ndarray:
        return _ratio(np.bincount(words.columns, by_occurrence * votes[words.rows], len(share)), share)

    is_unknown = np.array([spelling == _UNKNOWN for spelling in words.spellings], bool)
    return {
        "repeat": words.is_repeat,
        "unknown": is_unknown[words.firsts] | is_unknown[words.lasts],
        "letters": np.log(np.fromiter(map(len, words.spellings), float)),
        "place": mean(words.starts) / length,
        "at the start": mean(words.starts == 0),
        "at the end": mean(words.starts + words.is_bigram[words.columns] + 1 == holders_length),
        "holders' length": np.log((mean(holders_length) + 1) / length),
        "line's length": np.full(len(share), np.log(length)),
        "line's agreement": np.full(len(share), (share**2)[~words.is_bigram].sum() / length),
    }


def _in_source(line: Evidence, share: np.ndarray) -> Features:
    words = line.words
    found, starts = words.in_source, words.source_starts
    # With one word of padding before the source, and two after it.
    neighbours = np.pad(words.along_source(share), (1, 2))
    both_found = found[words.firsts] & found[words.lasts]
    gaps = both_found * (starts[words.lasts] - starts[words.firsts])
    unigrams = share * ~words.is_bigram
    return {
        "in source": found,
        "log place in source": np.log1p(starts),
        "place in source": starts / (words.source_length + 1),
        "vote before it in source": found * neighbours[starts],
        "vote after it in source": found * neighbours[starts + 2 + words.is_bigram * found],
        "first word in source": found[words.firsts],
        "last word in source": found[words.lasts],
        "skips source words": gaps > 1,
        "skips few source words": (gaps > 1) / np.maximum(gaps, 1),
        "reverses source words": gaps < 0,
        "source's length": np.full(len(share), np.log1p(words.source_length)),
        "line's copying": np.full(len(share), unigrams @ found / (unigrams.sum() + 1)),
    }


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.maximum(wholes, 1e-300)
