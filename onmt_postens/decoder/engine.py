"""Our decoder: it cuts the lines into batches, and searches each."""

from collections.abc import Iterator, Mapping, Sequence

import torch

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.decoder.batching import batches
from onmt_postens.decoder.loading import load_models
from onmt_postens.decoder.sampling import Sampler, sample_seed
from onmt_postens.decoder.scorer import BatchScorer, Models, Source
from onmt_postens.decoder.search import Ending, search
from onmt_postens.decoder.settings import CheckpointSearch, DecodeSettings
from onmt_postens.decoder.structure import UNKNOWN
from onmt_postens.decoder.token_search import Hypothesis, Line
from onmt_postens.errors import UnusableMember


def search_lines(
    models: Models,
    sources: Mapping[int, Source],
    settings: DecodeSettings,
    random_stream: int,
    searches: int = 1,
) -> Iterator[dict[int, Sequence[list[Ending]]]]:
    """For each batch, under its lines' keys, the endings of each of the stacked `searches`."""
    order = sorted(sources, key=lambda key: -len(sources[key].ids))
    # About half of a line's samples have ended, or share a row.
    rows = models.batch_rows * (2 if settings.samples and models.device.type == "cpu" else 1)
    size = settings.batch_size or max(1, rows // settings.beam_size)
    by_tokens = settings.batch_type == "tokens" and settings.batch_size is not None
    for batch in batches([len(sources[key].ids) for key in order], size, by_tokens):
        keys = [order[at] for at in batch]
        found = _search_batch(models, [sources[key] for key in keys], settings, random_stream, searches)
        yield dict(zip(keys, zip(*found, strict=True), strict=True))


@torch.inference_mode()
def _search_batch(
    models: Models, lines: Sequence[Source], settings: DecodeSettings, random_stream: int, searches: int
) -> list[list[list[Ending]]]:
    sampler = None
    if settings.samples:
        seeds = [sample_seed(settings.seed, random_stream, " ".join(line.tokens)) for line in lines]
        sampler = Sampler(settings, seeds, top_p_of_all=models.rules.early_stopping is None)
    start = torch.full((searches, len(lines)), models.rules.start, device=models.device)
    scorer = BatchScorer(models, lines, sampler)
    try:
        return search(scorer.step, start, [line.cap for line in lines], models.rules, settings)
    except UnusableMember as error:
        if models.dtype == torch.float16:
            raise UnusableMember("its numbers overflow in half precision; try --speed exact.") from error
        raise


class Engine:
    """A `TokenSearch`, for checkpoints in which `structure.search_obstacle` finds nothing."""

    def __init__(self, search: CheckpointSearch, checkpoints: Sequence[Checkpoint], device: str) -> None:
        self._settings, self._random_stream = search.settings, search.random_stream
        self._source_ids = {word: index for index, word in enumerate(checkpoints[0].words("src"))}
        self._words = checkpoints[0].words("tgt")
        self._models = load_models(search, checkpoints, torch.device(device))
        self._searches = len(search.stacked_members) or 1

    def run(self, lines: Mapping[int, Line]) -> Iterator[dict[int, list[Hypothesis]]]:
        sources = {key: self._source(line) for key, line in lines.items()}
        for batch in search_lines(self._models, sources, self._settings, self._random_stream, self._searches):
            yield {
                key: [
                    self._hypothesis(ending, lines[key], member)
                    for member, endings in enumerate(by_member)
                    for ending in endings
                ]
                for key, by_member in batch.items()
            }

    def _source(self, line: Line) -> Source:
        unknown = self._source_ids[UNKNOWN]
        ids = [self._source_ids.get(entry, unknown) for entry in line.source]
        return Source(line.source, ids, self._settings.length_cap(len(line.copies)))

    def _hypothesis(self, ending: Ending, line: Line, member: int) -> Hypothesis:
        tokens = [self._words[index] for index in ending.words if index != self._models.rules.end]
        if self._settings.replace_unk:
            pairs = zip(tokens, ending.focus, strict=False)
            tokens = [line.copies[focus] if token == UNKNOWN else token for token, focus in pairs]
        length = len(ending.words)
        return Hypothesis(tokens, ending.log_prob, length, ending.score, len(tokens) == length, member)
