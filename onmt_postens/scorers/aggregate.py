"""From per-line scores to a corpus figure, an interval and a p-value."""

import functools
from collections.abc import Iterator

import numpy as np

#: Resampled line numbers held in memory at once.
DRAWS_AT_ONCE = 2_000_000


def corpus_score(per_line: np.ndarray, protocol: str = "plain") -> np.ndarray:
    """The figure that the protocol reports for [lines, ...] scores: their mean, or files2rouge's estimate."""
    if protocol == "plain":
        return per_line.mean(axis=0)
    return np.tensordot(_files2rouge_weights(len(per_line)), per_line, axes=1)


def _files2rouge_weights(count: int) -> np.ndarray:
    """Each line's share of the script's "Average", which is the mean of 1,000 bootstrap means.

    The draws are repeatable: resample i uses Perl's generator (POSIX drand48) with seed i.
    """
    states = np.arange(1000, dtype=np.uint64) << np.uint64(16) | np.uint64(0x330E)
    drawn = np.zeros(count)
    for _ in range(count):
        states = (states * np.uint64(0x5DEECE66D) + np.uint64(0xB)) & np.uint64(2**48 - 1)
        np.add.at(drawn, (states / 2.0**48 * count).astype(np.int64), 1.0)
    # Lines are ordered as text twice: pyrouge numbers the sorted file names, and the script sorts those.
    by_file_name = np.array(sorted(range(count), key=str))
    by_number = sorted(range(count), key=lambda index: str(index + 1))
    weights = np.empty(count)
    weights[by_file_name[by_number]] = drawn / drawn.sum()
    return weights


def paired_t_test(scores: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """One-tailed p-values that the mean of `scores` exceeds the baseline's, over the lines on axis 0.

    NaN where there is nothing to test: one line, or no line that differs.
    """
    from scipy.special import stdtr  # A third of a second to import, and `score` never needs it.

    differences = scores - baseline
    # Averaging equal scores over draws leaves rounding noise, which must not pass for a steady lead.
    differences[np.abs(differences) < 1e-12] = 0
    count = len(differences)
    if count < 2:
        return np.full(differences.shape[1:], np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = differences.mean(axis=0) / (differences.std(axis=0, ddof=1) / np.sqrt(count))
    return stdtr(count - 1, -t)


def bootstrap_means(per_line: np.ndarray, resamples: int = 1000, seed: int | None = 0) -> np.ndarray:
    """The means of [lines, ...] scores over resampled lines: [resamples, ...].

    Every column gets the same draws, so the difference of two columns is a paired bootstrap.
    """
    count = len(per_line)
    # Many columns are equal, as the references' counts are for every system.
    columns = [each.tobytes() for each in per_line.reshape(count, -1).T.astype(float)]
    numbers = {column: number for number, column in enumerate(dict.fromkeys(columns))}
    distinct = np.frombuffer(b"".join(numbers)).reshape(len(numbers), count).T
    is_kept = seed is not None and resamples * count <= DRAWS_AT_ONCE
    draws = _kept_draws(count, resamples, seed) if is_kept else _draws(count, resamples, seed)
    means = np.vstack([shares @ distinct for shares in draws])
    return means[:, list(map(numbers.__getitem__, columns))].reshape(resamples, *per_line.shape[1:])


def _draws(count: int, resamples: int, seed: int | None) -> Iterator[np.ndarray]:
    """[some resamples, lines]: each line's share of the draws."""
    generator, step = np.random.default_rng(seed), max(1, DRAWS_AT_ONCE // count)
    for start in range(0, resamples, step):
        draws = generator.integers(count, size=(min(step, resamples - start), count))
        yield np.stack([np.bincount(draw, minlength=count) for draw in draws]) / count


@functools.lru_cache(maxsize=2)
def _kept_draws(count: int, resamples: int, seed: int) -> list[np.ndarray]:
    return list(_draws(count, resamples, seed))


def interval(resampled: np.ndarray) -> np.ndarray:
    """The central 95% of bootstrap means, with (low, high) on a new last axis."""
    return np.moveaxis(np.percentile(resampled, [2.5, 97.5], axis=0), 0, -1)
