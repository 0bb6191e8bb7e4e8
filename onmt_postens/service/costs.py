"""How much work a line is, judged before it is done. 1 is about what may come before a one-line request."""

from onmt_postens.errors import InputError
from onmt_postens.scorers.scorer import Cost
from onmt_postens.selection.methods import METHODS
from onmt_postens.service.backend import PostedLine


def translation_cost(source: str) -> float:
    """1 is eight news sentences, or one line of 2,300 characters."""
    return (100 + len(source)) / 2400


def selection_cost(line: PostedLine) -> float:
    """1 is a few milliseconds."""
    count, characters = len(line.texts), sum(map(len, line.texts))
    compared = count * characters if METHODS[line.method].cost >= Cost.WORD_PAIRS else characters
    return (200 + 40 * count + count**2 + compared) / 20_000


def refuse_endless_line(line: PostedLine, number: int, most_characters: int) -> None:
    """A line cannot be cut into slices, and chrF on the longest would hold up the others."""
    if METHODS[line.method].cost is not Cost.CHARACTER_PAIRS:
        return
    texts = set(line.texts)
    if (compared := len(texts) * sum(map(len, texts))) > most_characters:
        raise InputError(
            f"line {number}: {line.method} would compare {compared:,} characters ({len(texts)} distinct "
            f"texts, each with all), and the server's --max_chrf_characters is {most_characters:,}; "
            "send fewer or shorter candidates, or use PostRouge"
        )
