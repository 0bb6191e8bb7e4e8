"""A member that decodes with our LSTM decoder."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.checkpoints.words import as_written
from onmt_postens.lstm.network import Network
from onmt_postens.lstm.output import ListedOutput, WholeOutput
from onmt_postens.lstm.probe import short_list_suits
from onmt_postens.lstm.products import Int8Product, float_product, int8_works
from onmt_postens.lstm.scorer import BatchScorer, Models
from onmt_postens.lstm.search import Hypothesis, beam_search
from onmt_postens.lstm.shortlist import Shortlist
from onmt_postens.lstm.structure import END, UNKNOWN, Structure, start_word
from onmt_postens.search.batching import batches
from onmt_postens.search.member import Chunk, Progress, empty_answer
from onmt_postens.search.notices import SourceNotices
from onmt_postens.search.settings import CheckpointSearch
from onmt_postens.search.source_reader import SourceReader
from onmt_postens.search.text import Text

#: Hypotheses a batch, unless -batch_size is given: 128 lines at beam 5.
_BATCH_ROWS = 640
#: In a narrower model, converting the inputs costs what int8 saves.
INT8_FROM_WIDTH = 256

log = logging.getLogger(__name__)


class LstmMember:
    """For checkpoints in which `structure.search_obstacle` finds nothing."""

    def __init__(self, search: CheckpointSearch, device: str, text: Text) -> None:
        self._name = search.member
        self._settings = search.settings
        self._text = text
        checkpoints = [open_checkpoint(path) for path in search.checkpoints]
        vocab = checkpoints[0].vocab
        self._source_ids = {word: index for index, word in enumerate(dict.fromkeys(vocab["src"]))}
        self._reader = SourceReader(checkpoints[0].source_rules)
        words = list(dict.fromkeys(vocab["tgt"]))
        self._words = as_written(words)
        self._start = start_word(checkpoints[0], words)
        self._notices = SourceNotices(search.settings, self._source_ids)
        unknown, end = words.index(UNKNOWN), words.index(END)
        shortlist = None
        parts = []
        for checkpoint in checkpoints:
            weights = _weights(checkpoint, device)
            # They share their vocabularies, and so their task: the first one answers for all.
            if search.settings.speed == "fast" and not shortlist:
                shortlist = _shortlist(checkpoint)
                if _is_too_short(shortlist, checkpoint, weights):
                    log.info("%s: its rare words are not its source's, so it keeps them all", self._name)
                    shortlist = _shortlist(checkpoint, whole=True)
            parts.append(_load(checkpoint, weights, shortlist))
        self._models = Models(
            networks=[network for network, _ in parts],
            outputs=[output for _, output in parts],
            shortlist=shortlist,
            rule=search.runtime_ensemble,
            end=end,
            banned=(unknown,) if search.settings.ban_unk_token else (),
            beam_size=search.settings.beam_size,
            device=torch.device(device),
        )

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        text = self._text.for_chunk(chunk)
        settings, reader = self._settings, self._reader
        sources = {at: reader.shortened(tokens) for at, tokens in text.sources(reader.spaced(chunk)).items()}
        self._notices.check_words(map(reader.rules.looked_up, sources.values()))
        progress(len(chunk.sources) - len(sources))
        # Products kept from earlier chunks round differently, and a resumed run must give the same bytes.
        for network in self._models.networks:
            network.forget_words()
        answers = [empty_answer(self._name) for _ in chunk.sources]
        order = sorted(sources, key=lambda position: -len(sources[position]))
        size = settings.batch_size or max(1, _BATCH_ROWS // settings.beam_size)
        by_tokens = settings.batch_type == "tokens" and settings.batch_size is not None
        for batch in batches([len(sources[position]) for position in order], size, by_tokens):
            lines = [sources[order[at]] for at in batch]
            for at, tokens, hypotheses in zip(batch, lines, self._search(lines), strict=True):
                answers[order[at]] = [
                    self._candidate(each, tokens, rank, text) for rank, each in enumerate(hypotheses)
                ]
            progress(len(batch))
        return answers

    def close(self) -> None:
        """Nothing is held but memory."""

    def _search(self, lines: list[list[str]]) -> list[list[Hypothesis]]:
        unknown = self._source_ids[UNKNOWN]
        entries = [self._reader.rules.looked_up(line) for line in lines]
        ids = [[self._source_ids.get(entry, unknown) for entry in line] for line in entries]
        caps = np.array([self._settings.length_cap(len(line)) for line in lines])
        with torch.inference_mode():
            scorer = BatchScorer(self._models, entries, ids)
            return beam_search(scorer.step, caps, self._start, self._models.end, self._settings)

    def _candidate(self, found: Hypothesis, source: list[str], rank: int, text: Text) -> Candidate:
        tokens = [self._words[index] for index in found.words if index != self._models.end]
        if self._settings.replace_unk:
            for step, token in enumerate(tokens):
                if token == UNKNOWN:
                    word = source[found.focus[step]]
                    tokens[step] = text.phrase_table.get(word, word)
        return Candidate(text.text(tokens), self._name, found.log_prob, rank, len(found.words), found.score)


def drops_short_list(paths: Sequence[str]) -> bool:
    """Whether `fast` finds that the short list does not suit a model whose vocabularies would allow one."""
    checkpoint = open_checkpoint(paths[0])
    return _is_too_short(_shortlist(checkpoint), checkpoint, _weights(checkpoint, "cpu"))


def _is_too_short(shortlist: Shortlist, checkpoint: Checkpoint, weights: dict[str, torch.Tensor]) -> bool:
    return not shortlist.is_whole and not short_list_suits(checkpoint, weights, shortlist)


def _shortlist(checkpoint: Checkpoint, whole: bool = False) -> Shortlist:
    words = list(dict.fromkeys(checkpoint.vocab["tgt"]))
    return Shortlist(
        words, set(checkpoint.vocab["src"]), (words.index(UNKNOWN), words.index(END)), whole=whole
    )


def _weights(checkpoint: Checkpoint, device: str) -> dict[str, torch.Tensor]:
    return {
        name: torch.from_numpy(each).to(device, torch.float32) for name, each in checkpoint.weights().items()
    }


def _load(
    checkpoint: Checkpoint, weights: dict[str, torch.Tensor], shortlist: Shortlist | None
) -> tuple[Network, WholeOutput | ListedOutput]:
    weight, bias = weights["generator.weight"], weights["generator.bias"]
    int8 = shortlist and weight.device.type == "cpu" and weight.size(1) >= INT8_FROM_WIDTH and int8_works()
    product = Int8Product if int8 else float_product
    network = Network(Structure.of(checkpoint), weights, product)
    return network, ListedOutput(weight, bias, shortlist, product) if shortlist else WholeOutput(weight, bias)
