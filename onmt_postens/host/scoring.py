"""Score given text with a model, one word after another: for validation accuracy, LMRank and vetoes."""

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from onmt.constants import DefaultTokens
from torch.nn.utils.rnn import pad_sequence

from onmt_postens.candidates import Candidates
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.decoder.batching import batches
from onmt_postens.decoder.devices import require_device
from onmt_postens.decoder.member import Chunk
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.decoder.source_reader import MAX_TRANSFORMER_TOKENS, SourceReader
from onmt_postens.errors import InputError
from onmt_postens.host.loading import LoadedModel, load_model
from onmt_postens.host.options import host_namespace
from onmt_postens.host.text import TextPipeline

#: Padded words in a batch.
_BATCH_WORDS = 4096
#: Bounds the output layer's (words, vocabulary) scores to 64 MB, however long a text is.
_SCORES_AT_ONCE = 1 << 24

Words = Sequence[str]


class LanguageModel:
    """LMRank's model, as `lm.yaml` trains it: a decoder without attention, whose source says nothing."""

    def __init__(self, path: str | os.PathLike[str], device: str = "cpu") -> None:
        options = open_checkpoint(path).options
        if (options.get("global_attention"), options.get("decoder_type")) != ("none", "rnn"):
            raise InputError(
                f"{path}: not a language model for LMRank, which is an LSTM with `global_attention: none`; "
                "train one with an lm.yaml from configs/"
            )
        self._loaded, self._device = _load(path, device), device

    def log_probs(self, texts: Sequence[str]) -> list[float]:
        """Each text's natural-log probability: the sum over its words, split at white space, and its end."""
        distinct = list(dict.fromkeys(texts))
        pairs = [([DefaultTokens.UNK], text.split()) for text in distinct]
        scores = dict(zip(distinct, _summed_log_probs(self._loaded, self._device, pairs), strict=True))
        return [scores[text] for text in texts]

    def scored(self, lines: Candidates) -> Candidates:
        """The candidates, each with its `lm_score`."""
        scores = iter(self.log_probs([candidate.text for line in lines for candidate in line]))
        return [[dataclasses.replace(each, lm_score=next(scores)) for each in line] for line in lines]


class CheckpointScorer:
    """How likely a checkpoint finds given outputs for given sources, through its member's transforms."""

    def __init__(self, path: str, settings: DecodeSettings, device: str) -> None:
        self._loaded, self._device = _load(path, device), device
        self._pipeline = TextPipeline(host_namespace(settings), self._loaded.vocabs)
        self._reader = SourceReader(open_checkpoint(path).source_rules)

    def mean_log_probs(self, sources: Sequence[str], outputs: Sequence[str]) -> list[float]:
        """For each pair, the mean over the output's tokens and its end. NaN where there is no source."""
        chunk = self._reader.spaced(Chunk(sources, outputs))
        examples = [each for each in self._pipeline.examples(chunk) if each["tgt"]]
        pairs = [(self._entries(each["src"]["src"]), each["tgt"]["tgt"].split()) for each in examples]
        means = [math.nan] * len(sources)
        totals = _summed_log_probs(self._loaded, self._device, pairs)
        for example, (_, tokens), total in zip(examples, pairs, totals, strict=True):
            means[example["position"]] = total / (len(tokens) + 1)
        return means

    def _entries(self, source: str) -> list[str]:
        tokens = self._reader.shortened(source.split(" "))
        return self._reader.rules.looked_up(tokens[:MAX_TRANSFORMER_TOKENS])


def word_accuracy(
    path: str | os.PathLike[str], pairs: Sequence[tuple[str, str]], device: str = "cpu"
) -> float:
    """The percentage of target words and ends that the model predicts when given the true words before.

    It is the trainer's validation accuracy: a word outside the vocabulary counts as `<unk>`. A model with
    copy attention must predict a word that it can copy as that word. Texts are split at white space.
    """
    loaded = _load(path, device)
    split = [(source.split(), target.split()) for source, target in pairs if source.strip()]
    correct = total = 0
    for _, words, scores in _predictions(loaded, device, split):
        correct += int((scores.argmax(1) == words).sum())
        total += len(words)
    if not total:
        raise InputError("the validation set has no source with any words")
    return 100 * correct / total


def _summed_log_probs(loaded: LoadedModel, device: str, pairs: Sequence[tuple[Words, Words]]) -> list[float]:
    totals = torch.zeros(len(pairs), dtype=torch.float64)
    for lines, words, log_probs in _predictions(loaded, device, pairs):
        totals.index_add_(0, lines, log_probs.gather(1, words[:, None])[:, 0].double().cpu())
    return totals.tolist()


def _load(path: str | os.PathLike[str], device: str) -> LoadedModel:
    require_device(device)
    loaded = load_model(path, host_namespace(DecodeSettings(), device))
    if loaded.vocabs["data_task"] != "seq2seq":
        raise InputError(f"{path}: expected a sequence-to-sequence model, found `model_task: lm`")
    return loaded


@torch.no_grad()
def _predictions(
    loaded: LoadedModel, device: str, pairs: Sequence[tuple[Words, Words]]
) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
    """A few target words at a time: their pairs' numbers, ids, and (words, vocabulary) log-probabilities."""
    model, vocabs, options = loaded
    order = sorted(range(len(pairs)), key=lambda line: max(map(len, pairs[line])))
    for batch in batches([max(map(len, pairs[line])) + 2 for line in order], _BATCH_WORDS, by_tokens=True):
        lines = [order[position] for position in batch]
        sources = [pairs[line][0] for line in lines]
        targets = [[vocabs["decoder_start_token"], *pairs[line][1], DefaultTokens.EOS] for line in lines]
        source_ids, target_ids = _ids(vocabs["src"], sources, device), _ids(vocabs["tgt"], targets, device)
        lengths = torch.tensor([len(source) for source in sources], device=device)
        hidden, attention = model(source_ids[:, :, None], target_ids[:, :, None], lengths)
        if options.copy_attn:
            # The input-feeding decoder stacks its attention time first; the others, batch first.
            copied = attention["copy"].transpose(0, 1) if options.decoder_type == "rnn" else attention["copy"]
            for row, line in enumerate(lines):
                count = len(targets[row]) - 1
                weights = copied[row, :count, : len(sources[row])]
                words, scores = _with_copying(
                    loaded, hidden[row, :count], weights, sources[row], targets[row][1:]
                )
                yield torch.full((count,), line), words, scores
            continue
        counts = torch.tensor([len(target) - 1 for target in targets])
        real = (torch.arange(hidden.size(1)) < counts[:, None]).to(device)
        flat = (torch.tensor(lines).repeat_interleave(counts), target_ids[:, 1:][real], hidden[real])
        size = max(1, _SCORES_AT_ONCE // len(vocabs["tgt"]))
        for numbers, words, states in zip(*(tensor.split(size) for tensor in flat), strict=True):
            yield numbers, words, model.generator(states).log_softmax(-1)


def _with_copying(
    loaded: LoadedModel, hidden: torch.Tensor, attention: torch.Tensor, source: Words, target: Words
) -> tuple[torch.Tensor, torch.Tensor]:
    """One pair's target ids and log-probabilities, over the vocabulary, then the source's unknown words."""
    vocab = loaded.vocabs["tgt"]
    unknown = dict.fromkeys(word for word in source if word not in vocab)
    extra = {word: number for number, word in enumerate(unknown, len(vocab))}
    source_ids, target_ids = (
        torch.tensor([extra.get(word, vocab[word]) for word in words], device=hidden.device)
        for words in (source, target)
    )
    # With each source position as its own word, the generator gives the vocabulary, then the positions.
    output = loaded.model.generator(hidden, attention, torch.eye(len(source), device=hidden.device)[None])
    generated, copied = output.split([len(vocab), len(source)], dim=1)
    merged = torch.nn.functional.pad(generated, (0, len(extra))).index_add(1, source_ids, copied)
    return target_ids, merged.log()


def _ids(vocab: Any, texts: Sequence[Words], device: str) -> torch.Tensor:
    rows = [torch.tensor(vocab(list(words))) for words in texts]
    return pad_sequence(rows, batch_first=True, padding_value=vocab[DefaultTokens.PAD]).to(device)
