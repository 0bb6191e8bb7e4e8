"""Our decoder as a `TokenSearch`: it cuts the lines into batches, and turns words into ids and back."""

from collections.abc import Iterator, Mapping, Sequence

import torch

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.decoder.batching import batches
from onmt_postens.decoder.loading import load_models
from onmt_postens.decoder.scorer import BatchScorer
from onmt_postens.decoder.search import Ending, beam_search
from onmt_postens.decoder.settings import CheckpointSearch
from onmt_postens.decoder.structure import UNKNOWN, start_word
from onmt_postens.decoder.token_search import Hypothesis, Line
from onmt_postens.errors import UnusableMember


class Engine:
    """For checkpoints in which `structure.search_obstacle` finds nothing."""

    def __init__(self, search: CheckpointSearch, checkpoints: Sequence[Checkpoint], device: str) -> None:
        self._settings = settings = search.settings
        self._source_ids = {word: index for index, word in enumerate(checkpoints[0].words("src"))}
        self._words = checkpoints[0].words("tgt")
        self._start = start_word(checkpoints[0], self._words)
        self._models = load_models(search, checkpoints, torch.device(device))
        self._searches = len(search.stacked_members) or 1
        self._batch_size = settings.batch_size or max(1, self._models.batch_rows // settings.beam_size)

    def run(self, lines: Mapping[int, Line]) -> Iterator[dict[int, list[Hypothesis]]]:
        order = sorted(lines, key=lambda key: -len(lines[key].source))
        by_tokens = self._settings.batch_type == "tokens" and self._settings.batch_size is not None
        for batch in batches([len(lines[key].source) for key in order], self._batch_size, by_tokens):
            keys = [order[at] for at in batch]
            by_member = self._search([lines[key] for key in keys])
            yield {
                key: [
                    self._hypothesis(ending, lines[key], member)
                    for member, found in enumerate(by_member)
                    for ending in found[at]
                ]
                for at, key in enumerate(keys)
            }

    @torch.inference_mode()
    def _search(self, lines: Sequence[Line]) -> list[list[list[Ending]]]:
        unknown, sources = self._source_ids[UNKNOWN], [line.source for line in lines]
        ids = [[self._source_ids.get(entry, unknown) for entry in source] for source in sources]
        caps = [self._settings.length_cap(len(line.copies)) for line in lines]
        start = torch.full((self._searches, len(lines)), self._start, device=self._models.device)
        scorer = BatchScorer(self._models, sources, ids)
        try:
            return beam_search(scorer.step, start, caps, self._models.end, self._settings)
        except UnusableMember as error:
            if self._models.dtype == torch.float16:
                raise UnusableMember("its numbers overflow in half precision; try --speed exact.") from error
            raise

    def _hypothesis(self, ending: Ending, line: Line, member: int) -> Hypothesis:
        tokens = [self._words[index] for index in ending.words if index != self._models.end]
        if self._settings.replace_unk:
            pairs = zip(tokens, ending.focus, strict=False)
            tokens = [line.copies[focus] if token == UNKNOWN else token for token, focus in pairs]
        length = len(ending.words)
        return Hypothesis(tokens, ending.log_prob, length, ending.score, len(tokens) == length, member)
