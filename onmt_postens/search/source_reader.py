"""Reads sources as the release that trained a checkpoint did."""

import dataclasses
import logging

from onmt_postens.checkpoints.words import SourceRules
from onmt_postens.search.member import Chunk

#: The host's table of position encodings ends here, and self-attention over more takes gigabytes.
MAX_TRANSFORMER_TOKENS = 5000

log = logging.getLogger(__name__)


def within_transformer_limit(tokens: int, line_number: int) -> int:
    """How many of a line's tokens are read."""
    if tokens > MAX_TRANSFORMER_TOKENS:
        log.warning(
            "source line %d: only the first %d tokens are read, the most that the model takes.",
            line_number,
            MAX_TRANSFORMER_TOKENS,
        )
    return min(tokens, MAX_TRANSFORMER_TOKENS)


class SourceReader:
    def __init__(self, rules: SourceRules) -> None:
        self.rules = rules
        self._has_warned = False

    def spaced(self, chunk: Chunk) -> Chunk:
        """With one space wherever the model would part two words."""
        if not self.rules.splits_any_space:
            return chunk
        return dataclasses.replace(chunk, sources=[" ".join(line.split()) for line in chunk.sources])

    def shortened(self, tokens: list[str]) -> list[str]:
        """The tokens that the model reads."""
        limit = self.rules.max_tokens
        if limit and len(tokens) > limit and not self._has_warned:
            self._has_warned = True
            log.warning(
                "a model was trained with -src_seq_length_trunc %d, so it reads no more tokens of a line.",
                limit,
            )
        return tokens[:limit]
