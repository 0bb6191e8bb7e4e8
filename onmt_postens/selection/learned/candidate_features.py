"""What a line says of each of its candidates. Every feature is [candidates].

A name is "cause: detail". The reasons for a choice add up the features of one cause.
"""

import numpy as np

from onmt_postens.selection.learned.evidence import Evidence, Features, remembered
from onmt_postens.selection.learned.forecast import Forecast


def candidate_features(seen: Evidence, tilt: np.ndarray, forecast: Forecast | None) -> Features:
    features = _fixed_features(seen) | _against_the_better(seen, tuple(tilt))
    if forecast:
        features["likely words: expected ROUGE"] = forecast.expected_rouge(seen)
        for name, words in zip(("words", "pairs"), seen.words, strict=True):
            hits = forecast.expected_hits(words)
            features[f"likely words: precision of {name}"] = (hits / words.totals)[seen.rows]
            features[f"likely words: recall of {name}"] = (
                hits[seen.rows] / forecast.totals(words)[seen.lines.of]
            )
    return features


@remembered
def _fixed_features(seen: Evidence) -> Features:
    """Those that no fit changes."""
    agreements = _agreements(seen, np.ones(seen.member_count))
    features = {f"agreement with the members: {name}": values for name, values in agreements.items()}
    features |= {name: values[seen.rows] for name, values in _of_texts(seen).items()}
    features |= {
        "form: the usual start": _usual(seen, [text[:1].isupper() for text in seen.texts]),
        "form: the usual end": _usual(seen, [text[-1:].isalnum() for text in seen.texts]),
        "rank: log": np.log1p(seen.ranks),
        "rank: share of its member's vote": np.log(seen.shares),
    }
    for name, values in seen.scores.items():
        features[f"{name}: value"] = values
        # Ranks are safe where a score has outliers, or a scale that changes from line to line.
        ranks = [np.searchsorted(np.sort(own), own) / len(own) for own in seen.lines.split(values)]
        features[f"{name}: rank"] = np.concatenate(ranks)
    if "log_prob" in seen.scores:
        tokens = [each.length or len(each.text.split()) + 1 for each in seen.candidates]
        features["log_prob: by the token"] = seen.scores["log_prob"] / tokens
    return features


def _agreements(seen: Evidence, weights: np.ndarray) -> Features:
    """Each candidate's mean similarity to the others, by several kernels."""
    own = seen.votes(weights)
    votes = seen.by_text(own)
    with_itself = {name: seen.weighed(name, weights) for name in seen.similarities}
    with_itself["same text"] = votes[seen.rows]
    for name, holdings in zip(("word", "pair", "character"), (*seen.words, seen.characters), strict=True):
        with_itself[f"{name} precision"] = holdings.precision(votes)[seen.rows]
        with_itself[f"{name} recall"] = holdings.recall(votes)[seen.rows]
    others = np.maximum(1 - own, 1e-6)
    return {name: ((values - own) / others).clip(-1, 1) for name, values in with_itself.items()}


@remembered
def _against_the_better(seen: Evidence, weights: tuple[float, ...]) -> Features:
    tilt, lines = np.array(weights), seen.lines
    agreements = _agreements(seen, tilt)
    features = {f"agreement with the better members: {name}": values for name, values in agreements.items()}
    # A text far from all the others, or much too short, has usually failed outright.
    for name in ("character precision", "character recall"):
        features[f"an outlier: {name}"] = (lines.highest(agreements[name])[lines.of] - agreements[name]) ** 2
    lengths = np.log1p(list(map(len, seen.texts)))[seen.rows]
    excess = lengths - lines.sums(lengths * seen.votes(tilt))[lines.of]
    return features | {"length: shortfall": np.minimum(excess, 0), "length: excess": np.maximum(excess, 0)}


def _of_texts(seen: Evidence) -> Features:
    """By distinct text."""
    words, pairs = seen.words
    is_unique = words.over_holders(np.ones(len(seen.texts))) == 1
    features = {
        "length: log words": np.log1p(words.lengths),
        "length: log sentences": np.log1p([sum(map(text.count, ".!?。")) for text in seen.texts]),
        "repeats: words": words.share_of(words.repeats > 0),
        "repeats: pairs": pairs.share_of(pairs.repeats > 0),
        "words of its own: share": words.share_of(is_unique & ~words.in_source),
        "unknown words: count": np.log1p([text.count("<unk>") for text in seen.texts]),
    }
    if seen.sources is not None:
        for name, holdings in (("words", words), ("pairs", pairs), ("characters", seen.characters)):
            hits = holdings.over_held(holdings.in_source)
            features[f"overlap with the source: {name} copied"] = hits / holdings.totals
            features[f"overlap with the source: {name} covered"] = (
                hits / holdings.source_totals[seen.text_lines]
            )
    return features


def _usual(seen: Evidence, by_text: list[bool]) -> np.ndarray:
    """For each candidate, the share of its line's votes whose flag is as its own."""
    flags = np.array(by_text)[seen.rows]
    share = seen.lines.sums(seen.votes() * flags)[seen.lines.of]
    return np.where(flags, share, 1 - share)
