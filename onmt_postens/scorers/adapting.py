"""The tokens that see a test set's text, and the markup to take out of it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from onmt_postens.scorers.markup import any_in_pieces, has_special_tokens, running_text
from onmt_postens.scorers.reasoning import all_without_reasoning
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import invisible_share, sample
from onmt_postens.spelling import spelled

#: The share of letters outside a-z that calls for Unicode tokens. German has more, and English far less.
_NOT_ENGLISH = 0.01

log = logging.getLogger(__name__)


def adapted(
    settings: RougeSettings,
    outputs: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    *,
    tokens_given: bool,
) -> RougeSettings:
    """From each file's lines. One reading serves all the files, so that their scores can be compared."""
    files = list(map(all_without_reasoning, [*outputs, *references]))
    if not settings.follows_a_tool:
        has_special = any(has_special_tokens(lines, settings.sentence_separator) for lines in files)
        in_pieces = settings.join_subwords or any_in_pieces(list(map(sample, files)))
        settings = replace(settings, strip_special_tokens=has_special, join_subwords=in_pieces)
    if settings.tokens == "unicode":
        return settings
    every_output = [line for lines in files[: len(outputs)] for line in lines]
    plain = [running_text(lines, settings) for lines in references]
    share = max(map(invisible_share, [every_output, *plain]))
    # One line in another script would score 0, however few such lines there are.
    foreign = (invisible_share([line]) > 0.5 for lines in plain for line in lines if not line.isascii())
    if share < _NOT_ENGLISH and not any(foreign):
        return settings
    if not (tokens_given or settings.backend == "pyrouge"):
        return replace(settings, tokens="unicode")
    log.warning(
        "ROUGE-1.5.5 sees only a-z and 0-9, and drops up to %.1f%% of a file's letters here; "
        f"{spelled('rouge_tokens', 'unicode')} counts them",
        100 * share,
    )
    return settings
