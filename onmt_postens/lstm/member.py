"""A member that decodes with our LSTM decoder."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import torch

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.checkpoints.reader import Checkpoint, open_checkpoint
from onmt_postens.lstm.network import Network
from onmt_postens.lstm.output import ListedOutput, WholeOutput
from onmt_postens.lstm.products import Int8Product, float_product, int8_works
from onmt_postens.lstm.scorer import BatchScorer, Models
from onmt_postens.lstm.search import Hypothesis, beam_search
from onmt_postens.lstm.shortlist import Shortlist
from onmt_postens.lstm.structure import END, UNKNOWN, Structure
from onmt_postens.search.batching import batches
from onmt_postens.search.member import Chunk, Progress, empty_answer
from onmt_postens.search.settings import CheckpointSearch

#: Hypotheses a batch, unless -batch_size is given: 128 lines at beam 5.
_BATCH_ROWS = 640
#: In a narrower model, converting the inputs costs what int8 saves.
INT8_FROM_WIDTH = 256


class Text(Protocol):
    """The way between the user's lines and the model's tokens."""

    @property
    def phrase_table(self) -> Mapping[str, str]: ...

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        """By position in the chunk. A blank line has none."""

    def text(self, tokens: Sequence[str]) -> str: ...


class PlainText:
    """What the host does when it has no transforms."""

    phrase_table: Mapping[str, str] = {}

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        return {position: source.split(" ") for position, source in chunk.filled_sources().items()}

    def text(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens).replace("\r", " ").replace("\n", " ")


class LstmMember:
    """For checkpoints in which `structure.search_obstacle` finds nothing."""

    def __init__(self, search: CheckpointSearch, device: str, text: Text) -> None:
        self._name = search.member
        self._settings = search.settings
        self._text = text
        vocab = open_checkpoint(search.checkpoints[0]).vocab
        self._source_ids = {word: index for index, word in enumerate(dict.fromkeys(vocab["src"]))}
        self._words = list(dict.fromkeys(vocab["tgt"]))
        unknown, end = self._words.index(UNKNOWN), self._words.index(END)
        start = vocab.get("decoder_start_token", "<s>")
        self._start = self._words.index(start) if start in self._words else unknown
        fast = search.settings.speed == "fast"
        shortlist = Shortlist(self._words, self._source_ids, (unknown, end)) if fast else None
        parts = [_load(open_checkpoint(path), device, shortlist) for path in search.checkpoints]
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
        settings, sources = self._settings, self._text.sources(chunk)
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
                    self._candidate(each, tokens, rank) for rank, each in enumerate(hypotheses)
                ]
            progress(len(batch))
        return answers

    def close(self) -> None:
        """Nothing is held but memory."""

    def _search(self, lines: list[list[str]]) -> list[list[Hypothesis]]:
        unknown = self._source_ids[UNKNOWN]
        ids = [[self._source_ids.get(token, unknown) for token in line] for line in lines]
        caps = np.array([self._settings.length_cap(len(line)) for line in lines])
        with torch.inference_mode():
            scorer = BatchScorer(self._models, lines, ids)
            return beam_search(scorer.step, caps, self._start, self._models.end, self._settings)

    def _candidate(self, found: Hypothesis, source: list[str], rank: int) -> Candidate:
        tokens = [self._words[index] for index in found.words if index != self._models.end]
        if self._settings.replace_unk:
            for step, token in enumerate(tokens):
                if token == UNKNOWN:
                    word = source[found.focus[step]]
                    tokens[step] = self._text.phrase_table.get(word, word)
        text = self._text.text(tokens)
        return Candidate(text, self._name, found.log_prob, rank, len(found.words), found.score)


def _load(
    checkpoint: Checkpoint, device: str, shortlist: Shortlist | None
) -> tuple[Network, WholeOutput | ListedOutput]:
    weights = {
        name: torch.from_numpy(each).to(device, torch.float32) for name, each in checkpoint.weights().items()
    }
    weight, bias = weights["generator.weight"], weights["generator.bias"]
    int8 = shortlist and device == "cpu" and weight.size(1) >= INT8_FROM_WIDTH and int8_works()
    product = Int8Product if int8 else float_product
    network = Network(Structure.of(checkpoint), weights, product)
    return network, ListedOutput(weight, bias, shortlist, product) if shortlist else WholeOutput(weight, bias)
