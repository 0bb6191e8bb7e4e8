"""sacrebleu's two paired tests and its interval, with its random draws, on statistics that are at hand.

Its own functions start from the texts for each pair of systems, and hold every resample in memory at once.
"""

import os
from collections.abc import Callable

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.scorers.aggregate import DRAWS_AT_ONCE, bootstrap_means
from onmt_postens.spelling import spelled

#: By sacrebleu's names: what each test is, and how many samples it takes by default.
PAIRED_TESTS = {"bs": ("paired bootstrap", 1000), "ar": ("approximate randomisation", 10_000)}
#: What a user may ask for.
FEWEST_RESAMPLES, MOST_RESAMPLES = 100, 100_000

#: From [..., counts] summed over a corpus to [...] scores.
Score = Callable[[np.ndarray], np.ndarray]


def sacrebleu_seed() -> int | None:
    """The one that its command would take. None is for other draws in each run."""
    text = os.environ.get("SACREBLEU_SEED", "12345").strip()
    if text.lower() == "none":
        return None
    if not text.isdecimal():
        raise InputError(
            f"SACREBLEU_SEED is {text!r}; set it to a whole number or to None, or give {spelled('seed')}"
        )
    return int(text)


def bootstrap_scores(statistics: np.ndarray, score: Score, resamples: int, seed: int | None) -> np.ndarray:
    """[resamples, systems] from [lines, systems, counts]. All systems get the same draws."""
    # Rounding makes whole counts whole again.
    return score((bootstrap_means(statistics, resamples, seed) * len(statistics)).round(6))


def central_interval(resampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the central 95% along axis 0. sacrebleu's ± is half of the way between them."""
    ordered, outside = np.sort(resampled, axis=0), len(resampled) // 40
    return ordered[outside], ordered[-1 - outside]


def bootstrap_p(resampled_differences: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """`--paired-bs` for each system, from its [resamples, systems] and its real differences."""
    sizes = np.abs(resampled_differences)
    return _share_above(sizes - sizes.mean(axis=0), np.abs(differences))


def randomisation_p(
    statistics: np.ndarray, baseline: np.ndarray, score: Score, trials: int, seed: int | None
) -> np.ndarray:
    """`--paired-ar` for each system of [lines, systems, counts], against the baseline's [lines, counts]."""
    count = len(baseline)
    own, base = statistics.sum(axis=0), baseline.sum(axis=0)
    gaps = (baseline[:, None] - statistics).reshape(count, -1).astype(float)
    generator = np.random.default_rng(seed)
    # numpy draws booleans 32 at a time, so only such steps give the draws of sacrebleu's single call.
    step = 32 * max(1, DRAWS_AT_ONCE // (32 * max(gaps.shape)))
    sizes = []
    for start in range(0, trials, step):
        swapped = generator.integers(2, size=(min(step, trials - start), count), dtype=bool)
        moved = (swapped.astype(float) @ gaps).reshape(-1, *own.shape)  # [trials, systems, counts]
        sizes.append(np.abs(score(own + moved) - score(base - moved)))
    return _share_above(np.concatenate(sizes), np.abs(score(own) - score(base)))


def _share_above(by_chance: np.ndarray, real: np.ndarray) -> np.ndarray:
    return ((by_chance > real).sum(axis=0) + 1) / (len(by_chance) + 1)
