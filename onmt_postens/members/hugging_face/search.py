"""Decodes with a Hugging Face sequence-to-sequence model, through its `generate`."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from onmt_postens.candidates import CUT_OFF, Candidate, Candidates
from onmt_postens.decoder.batching import batches
from onmt_postens.decoder.member import Chunk, Progress, empty_answer
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.files.lines import one_line
from onmt_postens.members.ctranslate2.tags import REQUEST_TAG, no_language
from onmt_postens.members.hugging_face.prompt import USUAL_CONTEXT, Prompter, written

_BATCH_LINES = 16


@dataclass(frozen=True)
class HuggingFaceSearch:
    member: str
    settings: DecodeSettings
    prompt: str
    random_stream: int
    #: Options of `generate` that take the place of the model's stored ones.
    overrides: Mapping[str, Any]

    @property
    def length_power(self) -> float:
        return self.settings.alpha if self.settings.length_penalty == "avg" else 0.0


def batches_by_cap(
    lengths: Sequence[int], caps: Sequence[int], settings: DecodeSettings
) -> Iterator[list[int]]:
    """`generate` takes one length cap a call, so a batch holds only lines with the same cap."""
    ordered = sorted(range(len(caps)), key=lambda place: (caps[place], lengths[place]))
    size, by_tokens = settings.batch_size or _BATCH_LINES, settings.batch_type == "tokens"
    for _, alike in itertools.groupby(ordered, caps.__getitem__):
        group = list(alike)
        for batch in batches([lengths[place] for place in group], size, by_tokens):
            yield [group[index] for index in batch]


class HuggingFaceMember:
    def __init__(self, search: HuggingFaceSearch, tokenizer: Any, model: Any, device: str) -> None:
        self._search = search
        self._tokenizer = tokenizer
        self._model = model.to(device).eval()
        self._device = device
        self._requests = {
            token: id_ for token, id_ in tokenizer.get_vocab().items() if REQUEST_TAG.fullmatch(token)
        }
        stored = model.generation_config
        self._forces_first = (
            search.overrides.get("forced_bos_token_id", stored.forced_bos_token_id) is not None
        )
        self._forces_last = stored.forced_eos_token_id is not None
        ends = stored.eos_token_id
        self._ends = set(ends) if isinstance(ends, list) else {ends}
        positions = getattr(self._model.config, "max_position_embeddings", None) or USUAL_CONTEXT
        encode = functools.partial(tokenizer.encode, verbose=False)
        limit = min(tokenizer.model_max_length, positions)
        self._prompter = Prompter(search.settings, search.prompt, tokenizer, encode, limit)
        self._output_limit = positions - 1

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        settings = self._search.settings
        if settings.samples and settings.seed > 0:
            torch.manual_seed(chunk.seed(settings.seed, self._search.random_stream))
        inputs, caps = {}, {}
        for position, source in chunk.filled_sources().items():
            inputs[position], length = self._prompter.encoded(source, chunk.first_line + position)
            if len(self._requests) > 1 and set(inputs[position]).isdisjoint(self._requests.values()):
                raise no_language(chunk.first_line + position, min(self._requests), "one in `prompt:`")
            caps[position] = max(1, min(settings.length_cap(length), self._output_limit))
        progress(len(chunk.sources) - len(inputs))
        answers = [empty_answer(self._search.member) for _ in chunk.sources]
        filled = list(inputs)
        for batch in batches_by_cap(list(map(len, inputs.values())), list(caps.values()), settings):
            positions = [filled[place] for place in batch]
            with torch.inference_mode():
                lines = self._generate([inputs[position] for position in positions], caps[positions[0]])
            for position, candidates in zip(positions, lines, strict=True):
                answers[position] = candidates
            progress(len(positions))
        return answers

    def close(self) -> None:
        """Nothing is held but memory."""

    def _generate(self, inputs: Sequence[list[int]], cap: int) -> Candidates:
        settings = self._search.settings
        longest, pad = max(map(len, inputs)), self._tokenizer.pad_token_id
        ids = torch.tensor([each + [pad] * (longest - len(each)) for each in inputs], device=self._device)
        lengths = torch.tensor([[len(each)] for each in inputs], device=self._device)
        mask = (torch.arange(longest, device=self._device) < lengths).long()
        states = self._model.get_encoder()(input_ids=ids, attention_mask=mask)
        memory = states[0]  # (lines, source, hidden); `generate` replaces it in `states` with a tiled copy
        outputs = self._model.generate(
            encoder_outputs=states, attention_mask=mask, **self._search_options(cap)
        )
        answers = []
        for line, own in enumerate(outputs.view(len(inputs), -1, outputs.shape[-1])):
            found = self._scored(own, memory[line], mask[line], cap)
            if settings.samples:  # as the host does: -beam_size samples, of which the likeliest come first
                found.sort(key=lambda each: -each["search_score"])
            answers.append(
                [
                    Candidate(**each, rank=rank, sampled=settings.samples)
                    for rank, each in enumerate(found[: settings.n_best])
                ]
            )
        return answers

    def _search_options(self, cap: int) -> dict[str, Any]:
        settings, rare = self._search.settings, self._search.settings.host_options
        options: dict[str, Any] = {
            "max_new_tokens": cap,
            "min_length": 1 + min(settings.min_length, cap),  # it counts the start mark
            "do_sample": settings.samples,
            "num_beams": 1 if settings.samples else settings.beam_size,
            "num_return_sequences": settings.beam_size if settings.samples else settings.n_best,
            "return_dict_in_generate": False,
        }
        if options["num_beams"] > 1:
            options["length_penalty"] = self._search.length_power
        if settings.samples:
            options["top_k"] = max(0, rare.get("random_sampling_topk", 0))
            options["top_p"] = float(rare.get("random_sampling_topp") or 1)
            options["temperature"] = float(rare.get("random_sampling_temp", 1))
        if "block_ngram_repeat" in rare:
            options["no_repeat_ngram_size"] = rare["block_ngram_repeat"]
        if settings.ban_unk_token and self._tokenizer.unk_token_id is not None:
            options["suppress_tokens"] = [self._tokenizer.unk_token_id]
        return options | dict(self._search.overrides)

    def _scored(self, outputs: Any, memory: Any, mask: Any, cap: int) -> list[dict[str, Any]]:
        """One line's outputs with the model's own log-probabilities, which `generate` would penalise."""
        count = len(outputs)
        logits = self._model(
            encoder_outputs=(memory.expand(count, -1, -1),),
            attention_mask=mask.expand(count, -1),
            decoder_input_ids=outputs[:, :-1],
            use_cache=False,
        ).logits  # (outputs, steps, words)
        steps = logits.float().log_softmax(-1).gather(-1, outputs[:, 1:, None]).squeeze(-1)
        # The model had no choice of these, so they cost nothing, as in `generate`.
        if self._forces_first:
            steps[:, 0] = 0
        if self._forces_last:
            steps[:, cap - 1 :] = 0
        found = []
        for tokens, log_probs in zip(outputs[:, 1:].tolist(), steps.tolist(), strict=True):
            length = next((at for at, token in enumerate(tokens, 1) if token in self._ends), len(tokens))
            log_prob = sum(log_probs[:length])
            has_ended = tokens[length - 1] in self._ends and not (self._forces_last and length == cap)
            found.append(
                {
                    "text": one_line(written(self._tokenizer, tokens[:length])),
                    "member": self._search.member,
                    "log_prob": log_prob,
                    "length": length,
                    "search_score": log_prob / length**self._search.length_power,
                    "finish_reason": None if has_ended else CUT_OFF,
                }
            )
        return found
