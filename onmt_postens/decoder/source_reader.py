"""Reads sources as the release that trained a checkpoint did."""

import dataclasses
import logging

from onmt_postens.checkpoints.words import SourceRules
from onmt_postens.decoder.member import Chunk
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError

#: The host's table of position encodings ends here, and self-attention over more takes gigabytes.
MAX_TRANSFORMER_TOKENS = 5000

log = logging.getLogger(__name__)


def tokens_read(tokens: int, limit: int, line_number: int, settings: DecodeSettings) -> int:
    """How many of a line's tokens a model that takes `limit` reads."""
    if tokens > limit and not settings.cuts_long_source:
        raise InputError(
            f"source line {line_number} has {tokens:,} tokens, and the model takes {limit:,}. Split the "
            "line, or give the member `long_source: cut` in --members, which drops the line's end."
        )
    return min(tokens, limit)


class SourceReader:
    def __init__(self, rules: SourceRules) -> None:
        self.rules = rules
        self._has_said_so = False

    def spaced(self, chunk: Chunk) -> Chunk:
        """With one space wherever the model would part two words."""
        if not self.rules.splits_any_space:
            return chunk
        return dataclasses.replace(chunk, sources=[" ".join(line.split()) for line in chunk.sources])

    def shortened(self, tokens: list[str]) -> list[str]:
        """The tokens that the model reads."""
        limit = self.rules.max_tokens
        if limit and len(tokens) > limit and not self._has_said_so:
            self._has_said_so = True
            log.info(
                "a model was trained with -src_seq_length_trunc %d, so it reads no more tokens of a line.",
                limit,
            )
        return tokens[:limit]
