"""A user's source and target files, checked, and split into training and validation pairs."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass

from onmt_postens.decoder.pieces import STRAY_MARKS, subword_marks
from onmt_postens.errors import InputError, first_few
from onmt_postens.files.lines import aligned_lines
from onmt_postens.files.streams import FilePath, display_name
from onmt_postens.files.texts import read_sources

Pair = tuple[str, str]

FEWEST_PAIRS = 20
#: With fewer pairs, a model learns little beyond the commonest words.
SMALL_CORPUS = 5_000
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.05, 5, 1_000
#: Every member decodes them at the end, so more would cost much and tell little.
_MOST_VALIDATION_PAIRS = 2_000
#: Of the lines. Many lines of a text in BPE's pieces have no mark, so a majority is too much to ask.
_STRAY_SHARE = 0.1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    train: list[Pair]
    valid: list[Pair]


def read_pairs(source: FilePath, target: FilePath, encoding: str | None) -> list[Pair]:
    """Those that have both sides."""
    rows = list(aligned_lines([source, target], encoding, read_sources))
    files = f"{display_name(source)} and {display_name(target)}"
    pairs = [(row[0], row[1]) for row in rows if all(map(str.strip, row))]
    if not pairs:
        raise InputError(f"{files} hold no line with text on both sides")
    if len(pairs) < len(rows):
        empty = [str(number) for number, row in enumerate(rows, 1) if not all(map(str.strip, row))]
        log.warning("%s: leaving out the pairs with an empty side, on line %s", files, first_few(empty, 5))
    if all(first == second for first, second in pairs):
        raise InputError(f"{files} hold the same text; give the inputs and the outputs that they should have")
    for path, lines in zip((source, target), zip(*pairs, strict=True), strict=True):
        refuse_pieces(lines, display_name(path))
    return pairs


def refuse_pieces(lines: Sequence[str], origin: str) -> None:
    """A model trained on them would cut them again, whereas decoding leaves a source in pieces uncut."""
    marked = [line for line in lines if subword_marks(line)]
    if len(marked) > max(STRAY_MARKS, _STRAY_SHARE * len(lines)):
        raise InputError(
            f"{origin} is cut into subwords already ({len(marked):,} lines have a mark such as "
            f"{subword_marks(marked[0])[0]}); training learns its own, so join them and give raw text"
        )


def split_pairs(pairs: Sequence[Pair], valid: Sequence[Pair] | None) -> Split:
    """Without `valid`, some pairs are held out. No validation source is trained on, which would flatter."""
    valid = held_out(pairs) if valid is None else validation_sample(valid)
    unseen = {source.strip() for source, _ in valid}
    train = [pair for pair in pairs if pair[0].strip() not in unseen]
    if len(train) < FEWEST_PAIRS:
        raise InputError(
            f"{len(train)} of the {len(pairs):,} pairs have a source that is not kept for validation, and "
            f"training needs at least {FEWEST_PAIRS}; give more lines"
        )
    if len(train) < SMALL_CORPUS:
        log.warning(
            "%s training pairs are very few: expect poor text. Sentences need tens of thousands.",
            f"{len(train):,}",
        )
    # The host reads a corpus in file order and shuffles only within a bucket.
    random.Random(1).shuffle(train)
    return Split(train, list(valid))


def validation_sample(pairs: Sequence[Pair]) -> Sequence[Pair]:
    if len(pairs) <= _MOST_VALIDATION_PAIRS:
        return pairs
    log.info("validating on %s of the %s pairs", f"{_MOST_VALIDATION_PAIRS:,}", f"{len(pairs):,}")
    return random.Random(1).sample(pairs, _MOST_VALIDATION_PAIRS)


def held_out(pairs: Sequence[Pair]) -> list[Pair]:
    by_source = {source.strip(): (source, target) for source, target in pairs}
    count = min(max(round(_HELD_OUT_SHARE * len(by_source)), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    return random.Random(1).sample(list(by_source.values()), min(count, len(by_source)))
