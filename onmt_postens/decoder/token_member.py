"""A checkpoint on an engine other than the host's: from a chunk of lines, through a search, to candidates."""

import itertools
from collections.abc import Sequence

from onmt_postens.candidates import CUT_OFF, Candidate, Candidates
from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.words import as_written
from onmt_postens.decoder.member import Chunk, Progress, empty_answer
from onmt_postens.decoder.notices import SourceNotices
from onmt_postens.decoder.settings import CheckpointSearch
from onmt_postens.decoder.source_reader import MAX_TRANSFORMER_TOKENS, SourceReader, tokens_read
from onmt_postens.decoder.text import Text
from onmt_postens.decoder.token_search import Hypothesis, Line, TokenSearch


class TokenMember:
    def __init__(
        self, search: CheckpointSearch, checkpoints: Sequence[Checkpoint], text: Text, run: TokenSearch
    ) -> None:
        self._names = search.stacked_members or (search.member,)
        self._settings, self._text, self._run = search.settings, text, run
        self._reader = SourceReader(checkpoints[0].source_rules)
        self._notices = SourceNotices(search.settings, set(checkpoints[0].vocab["src"]))
        self._limits_length = any(each.options.get("encoder_type") == "transformer" for each in checkpoints)

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        text = self._text.for_chunk(chunk)
        lines = {
            position: self._line(tokens, chunk.first_line + position, text)
            for position, tokens in text.sources(self._reader.spaced(chunk)).items()
        }
        self._notices.check_words(line.source for line in lines.values())
        progress(len(chunk.sources) - len(lines))
        answers = [[each for name in self._names for each in empty_answer(name)] for _ in chunk.sources]
        for batch in self._run(lines):
            for position, hypotheses in batch.items():
                answers[position] = self._candidates(hypotheses, text)
            progress(len(batch))
        return answers

    def close(self) -> None:
        """Nothing is held but memory."""

    def _line(self, tokens: list[str], number: int, text: Text) -> Line:
        tokens = self._reader.shortened(tokens)
        if self._limits_length:
            tokens = tokens[: tokens_read(len(tokens), MAX_TRANSFORMER_TOKENS, number, self._settings)]
        return Line(
            self._reader.rules.looked_up(tokens), [text.phrase_table.get(word, word) for word in tokens]
        )

    def _candidates(self, hypotheses: Sequence[Hypothesis], text: Text) -> list[Candidate]:
        return [
            Candidate(
                text.text(as_written(each.tokens)),
                self._names[member],
                each.log_prob,
                rank,
                each.length,
                each.score,
                sampled=self._settings.samples,
                finish_reason=CUT_OFF if each.is_cut else None,
            )
            for member, own in itertools.groupby(hypotheses, lambda each: each.member)
            for rank, each in enumerate(own)
        ]
