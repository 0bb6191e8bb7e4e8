"""Whether a search on the device finds what its reference does."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onmt_postens.installation import has_host
from tests.gpu.decoding import CTRANSLATE2, ensemble_on
from tests.gpu.trials import Failure, Row

#: The percentage of scores that must be close. Rounding can send a beam search down another path.
CLOSE_SCORES = 90
#: The options that the reference goes without.
_SHORTCUTS = ("engine", "speed", "precision")


class Closeness(NamedTuple):
    #: How far a score may be from the reference's.
    nats: float
    #: The percentage of texts that must be the same.
    texts: float


class Output(NamedTuple):
    text: str
    score: float


EXACT, ROUNDED = Closeness(0.01, 90), Closeness(0.5, 60)


def against_the_cpu(
    engine: str,
    paths: Sequence[Path],
    options: Mapping[str, Any],
    sources: Sequence[str],
    closeness: Closeness,
    device: str,
) -> Row:
    """The reference is in float32. Where it can be, it is the patched translator or `generate`."""
    found = _outputs(engine, device, paths, options, sources)
    plain = {name: value for name, value in options.items() if name not in _SHORTCUTS}
    # Those two draw other samples than ours, and `generate` joins no models.
    can_judge = len(paths) == 1 and engine != CTRANSLATE2 if paths[0].is_dir() else has_host()
    if can_judge and "seed" not in options:
        plain["engine"] = "host"
    expected = _outputs("", "cpu", paths, plain, sources)
    return compared(expected, found, closeness)


def against_each_alone(
    engine: str,
    paths: Sequence[Path],
    options: Mapping[str, Any],
    sources: Sequence[str],
    closeness: Closeness,
    device: str,
) -> Row:
    """Members of one shape, which a GPU stacks. The reference is each of them alone on the same device."""
    found = _outputs(engine, device, paths, options, sources)
    alone = [_outputs(engine, device, [path], options, sources) for path in paths]
    return compared([each for line in zip(*alone, strict=True) for each in line], found, closeness)


def compared(expected: Sequence[Output], found: Sequence[Output], closeness: Closeness) -> Row:
    """Raises Failure unless they are close enough."""
    pairs = list(zip(expected, found, strict=True))
    texts = 100 * sum(ours.text == theirs.text for ours, theirs in pairs) / len(pairs)
    scores = (
        100 * sum(abs(ours.score - theirs.score) <= closeness.nats for ours, theirs in pairs) / len(pairs)
    )
    if texts < closeness.texts or scores < CLOSE_SCORES:
        raise Failure(
            f"{texts:.0f}% of the texts are the reference's, and {scores:.0f}% of the scores within "
            f"{closeness.nats} of its"
        )
    return {"same_text": texts, "same_score": scores}


def _outputs(
    engine: str, device: str, paths: Sequence[Path], options: Mapping[str, Any], sources: Sequence[str]
) -> list[Output]:
    """Every candidate; or each line's selection, where that runs a model too."""
    with ensemble_on(engine, device, paths, options) as ensemble:
        lines = ensemble.candidates(sources)
        if options.keys() & {"lm", "fuse", "sentence_model"}:
            return [Output(each.text, each.scores[each.index]) for each in ensemble.select(lines, sources)]
    candidates = (each for line in lines for each in line)
    return [Output(each.text, math.nan if each.log_prob is None else each.log_prob) for each in candidates]
