"""What a line says of each of its candidates. Every feature is [candidates].

A name is "cause: detail". The reasons for a choice add up the features of one cause.
"""

import numpy as np

from onmt_postens.selection.learned.evidence import Evidence, Features, once_a_line
from onmt_postens.selection.learned.forecast import Forecast


def candidate_features(line: Evidence, tilt: np.ndarray, forecast: Forecast | None) -> Features:
    features = _fixed_features(line) | _against_the_better(line, tuple(tilt))
    if forecast:
        features["likely words: expected ROUGE"] = forecast.expected_rouge(line)
        for name, bigrams in (("words", False), ("pairs", True)):
            hits = forecast.expected_hits(line, bigrams)
            features[f"likely words: precision of {name}"] = (hits / line.words.totals(bigrams))[line.rows]
            features[f"likely words: recall of {name}"] = hits[line.rows] / max(forecast.length - bigrams, 1)
    return features


@once_a_line
def _fixed_features(line: Evidence) -> Features:
    """Those that no fit changes."""
    agreements = _agreements(line, np.ones(line.member_count))
    features = {f"agreement with the members: {name}": values for name, values in agreements.items()}
    features |= {name: values[line.rows] for name, values in _of_texts(line).items()}
    features["rank: log"] = np.log1p(line.ranks)
    features["rank: share of its member's vote"] = np.log(line.shares)
    for name, values in line.scores.items():
        features[f"{name}: value"] = values
        # Ranks are safe where a score has outliers, or a scale that changes from line to line.
        features[f"{name}: rank"] = np.searchsorted(np.sort(values), values) / len(values)
    if "log_prob" in line.scores:
        tokens = [each.length or len(each.text.split()) + 1 for each in line.candidates]
        features["log_prob: by the token"] = line.scores["log_prob"] / tokens
    return features


def _agreements(line: Evidence, weights: np.ndarray) -> Features:
    """Each candidate's mean similarity to the others, by several kernels."""
    own = line.votes(weights)
    votes = line.by_text(own)
    total = line.shares @ weights[line.owners]
    with_itself = {name: matrix @ weights / total for name, matrix in line.similarities.items()}
    with_itself["same text"] = votes[line.rows]
    kernels = {"word": (line.words, False), "pair": (line.words, True), "character": (line.characters, True)}
    for name, (holdings, bigrams) in kernels.items():
        with_itself[f"{name} precision"] = holdings.precision(votes, bigrams)[line.rows]
        with_itself[f"{name} recall"] = holdings.recall(votes, bigrams)[line.rows]
    others = np.maximum(1 - own, 1e-6)
    return {name: ((values - own) / others).clip(-1, 1) for name, values in with_itself.items()}


@once_a_line
def _against_the_better(line: Evidence, weights: tuple[float, ...]) -> Features:
    tilt = np.array(weights)
    agreements = _agreements(line, tilt)
    features = {f"agreement with the better members: {name}": values for name, values in agreements.items()}
    # A text far from all the others, or much too short, has usually failed outright.
    for name in ("character precision", "character recall"):
        features[f"an outlier: {name}"] = (agreements[name].max() - agreements[name]) ** 2
    lengths = np.log1p(line.characters.lengths)[line.rows]
    excess = lengths - lengths @ line.votes(tilt)
    return features | {"length: shortfall": np.minimum(excess, 0), "length: excess": np.maximum(excess, 0)}


def _of_texts(line: Evidence) -> Features:
    """By distinct text."""
    words, characters = line.words, line.characters
    votes = line.by_text(line.votes())
    is_unique = words.over_holders(np.ones(len(votes))) == 1
    features = {
        "length: log words": np.log1p(words.lengths),
        "length: log sentences": np.log1p([sum(map(text.count, ".!?。")) for text in line.texts]),
        "repeats: words": words.share_of(words.is_repeat, False),
        "repeats: pairs": words.share_of(words.is_repeat, True),
        "words of its own: share": words.share_of(is_unique & ~words.in_source, False),
        "unknown words: count": np.log1p([text.count("<unk>") for text in line.texts]),
        "form: the usual start": _usual([text[:1].isupper() for text in line.texts], votes),
        "form: the usual end": _usual([text[-1:].isalnum() for text in line.texts], votes),
    }
    if line.source is not None:
        kernels = {"words": (words, False), "pairs": (words, True), "characters": (characters, True)}
        for name, (holdings, bigrams) in kernels.items():
            copied = holdings.share_of(holdings.in_source, bigrams)
            features[f"overlap with the source: {name} copied"] = copied
            covered = copied * holdings.totals(bigrams) / max(holdings.source_length - bigrams, 1)
            features[f"overlap with the source: {name} covered"] = covered
    return features


def _usual(flags: list[bool], votes: np.ndarray) -> np.ndarray:
    """For each text, the share of the votes whose flag is as its own."""
    share = votes @ flags
    return np.where(flags, share, 1 - share)
