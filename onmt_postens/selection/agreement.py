"""How far a line's other candidates agree with its winner: one scale for every method."""

import numpy as np

from onmt_postens.scorers.answers.equality import answer_key
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.features import BagOfWords
from onmt_postens.selection.tokens import Tokenizer, default_tokens


def mean_cosines(
    batch: Batch, best: np.ndarray, votes: np.ndarray | None = None, tokenizer: Tokenizer = default_tokens
) -> list[float | None]:
    """The mean bag-of-words cosine of each candidate at `best` with the others on its line, by votes."""
    features = BagOfWords(tokenizer)
    if votes is None:
        return from_cosine_sums(batch, features.cosine_sums(batch)[best])
    others = votes.copy()
    others[best] = 0
    sums, totals = features.cosine_sums(batch, others)[best], np.add.reduceat(others, batch.bounds[:-1])
    return [
        min(own / total, 1.0) if total else None
        for own, total in zip(sums.tolist(), totals.tolist(), strict=True)
    ]


def from_cosine_sums(batch: Batch, sums: np.ndarray) -> list[float | None]:
    """`mean_cosines` under equal votes, from each winner's summed cosine with its whole line."""
    # A winner's cosine with itself is 1, or 0 with a sum of 0 if it has no word.
    means = np.clip((sums - 1) / np.maximum(batch.sizes - 1, 1), 0, 1).tolist()
    return [mean if size > 1 else None for mean, size in zip(means, batch.sizes.tolist(), strict=True)]


def answer_shares(batch: Batch, best: np.ndarray, votes: np.ndarray | None) -> list[float | None]:
    """The share of its line's whole vote that went to the answer at `best`; 0 if that is no answer."""
    answers = batch.answers or ()
    keys = {answer: answer_key(answer) for answer in set(answers)}
    winning = [keys[answers[winner]] for winner in best[batch.line_of].tolist()]
    agrees = [bool(answer) and keys[answer] == key for answer, key in zip(answers, winning, strict=True)]
    weights = np.ones(len(agrees)) if votes is None else votes
    starts = batch.bounds[:-1]
    shares = np.add.reduceat(weights * agrees, starts) / np.add.reduceat(weights, starts)
    return [share if size > 1 else None for share, size in zip(shares.tolist(), batch.sizes, strict=True)]
