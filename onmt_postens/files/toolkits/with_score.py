"""What `onmt_translate -with_score` writes: a text, a tab and a score, on -n_best lines an input."""

from collections.abc import Iterator

from onmt_postens.errors import InputError
from onmt_postens.files.columns import are_numbers
from onmt_postens.files.numbers import parse_number
from onmt_postens.files.toolkits.lists import Cell, CellBlocks, Hypothesis


def scored_rows(name: str, blocks: Iterator[list[str]], n_best: int) -> CellBlocks:
    """One hypothesis for each line. Within each `n_best` lines the scores must not rise."""
    number = 0
    previous = None
    for lines in blocks:
        rows: list[Cell] = []
        for line in lines:
            text, _, cell = line.rpartition("\t")
            score = parse_number(cell)
            if score is None and line.strip() and not are_numbers([cell]):
                raise InputError(
                    f"{name}, line {number + 1}: found {line[-50:]!r}; expected a text, a tab and a score, "
                    "as -with_score writes. Delete it if it is a title or a log's line"
                )
            # There are no ids, so the order of the scores is all that shows where a list begins.
            if score is not None and previous is not None and score > previous + 1e-4 and number % n_best:
                raise InputError(
                    f"{name}, line {number + 1}: the score rises within a list of {n_best}, "
                    "which -n_best writes best first; check --n_best, and look for a lost line.\n"
                    "--input_format with_score takes the lists as they are."
                )
            rows.append([Hypothesis(text, score)])
            previous = score
            number += 1
        yield rows
