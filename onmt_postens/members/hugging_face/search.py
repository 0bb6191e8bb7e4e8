"""A Hugging Face sequence-to-sequence model as a member, and the search that its `generate` makes."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from onmt_postens.candidates import CUT_OFF, Candidate, Candidates
from onmt_postens.decoder.batching import batches
from onmt_postens.decoder.member import Chunk, Progress, empty_answer
from onmt_postens.decoder.sampling import sample_seed
from onmt_postens.decoder.scorer import Source
from onmt_postens.decoder.search import Ending
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.files.lines import one_line
from onmt_postens.members.ctranslate2.tags import REQUEST_TAG, no_language
from onmt_postens.members.hugging_face.prompt import Prompter, written
from onmt_postens.members.hugging_face.rules import length_power

_BATCH_LINES = 16


@dataclass(frozen=True)
class HuggingFaceSearch:
    member: str
    settings: DecodeSettings
    prompt: str
    random_stream: int
    #: The model's stored options of `generate`, with those that the flags replace.
    options: Mapping[str, Any]

    @property
    def ends(self) -> list[int | None]:
        ends = self.options.get("eos_token_id")
        return ends if isinstance(ends, list) else [ends]


#: For each batch, its lines' outputs under the lines' keys, best first.
Run = Callable[[Mapping[int, Source]], Iterator[dict[int, list[Ending]]]]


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
    """`positions` are the most tokens that the model reads or writes."""

    def __init__(self, search: HuggingFaceSearch, tokenizer: Any, positions: int, run: Run) -> None:
        self._search, self._tokenizer, self._run = search, tokenizer, run
        self._requests = {
            token: id_ for token, id_ in tokenizer.get_vocab().items() if REQUEST_TAG.fullmatch(token)
        }
        encode = functools.partial(tokenizer.encode, verbose=False)
        limit = min(tokenizer.model_max_length, positions)
        self._prompter = Prompter(search.settings, search.prompt, tokenizer, encode, limit)
        self._output_limit = positions - 1

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        sources = {}
        for position, source in chunk.filled_sources().items():
            ids, length = self._prompter.encoded(source, chunk.first_line + position)
            if len(self._requests) > 1 and set(ids).isdisjoint(self._requests.values()):
                raise no_language(chunk.first_line + position, min(self._requests), "one in `prompt:`")
            cap = max(1, min(self._search.settings.length_cap(length), self._output_limit))
            if ids:  # A tokenizer may drop all of a line, and add no mark.
                sources[position] = Source(list(map(str, ids)), ids, cap)
        progress(len(chunk.sources) - len(sources))
        answers = [empty_answer(self._search.member) for _ in chunk.sources]
        for batch in self._run(sources):
            for position, endings in batch.items():
                found = [self._candidate(*each, sources[position].cap) for each in enumerate(endings)]
                answers[position] = found or answers[position]
            progress(len(batch))
        return answers

    def close(self) -> None:
        """Nothing is held but memory."""

    def _candidate(self, rank: int, ending: Ending, cap: int) -> Candidate:
        search, length = self._search, len(ending.words)
        was_forced = length == cap and search.options.get("forced_eos_token_id") is not None
        return Candidate(
            one_line(written(self._tokenizer, ending.words)),
            search.member,
            ending.log_prob,
            rank,
            length,
            ending.score,
            sampled=search.settings.samples,
            finish_reason=None if ending.words[-1] in search.ends and not was_forced else CUT_OFF,
        )


class LibrarySearch:
    """For what `rules.obstacle` keeps from our own search."""

    def __init__(self, search: HuggingFaceSearch, model: Any, device: str) -> None:
        self._search, self._model, self._device = search, model.to(device).eval(), device
        self._model.generation_config.update(**search.options)

    def run(self, sources: Mapping[int, Source]) -> Iterator[dict[int, list[Ending]]]:
        settings, keys, lines = self._search.settings, list(sources), list(sources.values())
        if settings.samples:  # Each line alone, under a seed of its own.
            for key, line in sources.items():
                torch.manual_seed(
                    sample_seed(settings.seed, self._search.random_stream, " ".join(line.tokens))
                )
                # As the host does, it draws -beam_size samples, of which the likeliest come first.
                yield {key: sorted(*self._generate([line]), reverse=True)[: settings.n_best]}
            return
        for batch in batches_by_cap(
            [len(line.ids) for line in lines], [line.cap for line in lines], settings
        ):
            yield dict(
                zip([keys[at] for at in batch], self._generate([lines[at] for at in batch]), strict=True)
            )

    @torch.inference_mode()
    def _generate(self, lines: Sequence[Source]) -> list[list[Ending]]:
        inputs, cap = [list(line.ids) for line in lines], lines[0].cap
        longest, pad = max(map(len, inputs)), self._search.options.get("pad_token_id") or 0
        ids = torch.tensor([each + [pad] * (longest - len(each)) for each in inputs], device=self._device)
        lengths = torch.tensor([[len(each)] for each in inputs], device=self._device)
        mask = (torch.arange(longest, device=self._device) < lengths).long()
        states = self._model.get_encoder()(input_ids=ids, attention_mask=mask)
        memory = states[0]  # (lines, source, hidden); `generate` replaces it in `states` with a tiled copy
        outputs = self._model.generate(
            encoder_outputs=states, attention_mask=mask, **self._search_options(cap)
        )
        by_line = outputs.view(len(inputs), -1, outputs.shape[-1])
        return [self._scored(own, memory[line], mask[line], cap) for line, own in enumerate(by_line)]

    def _search_options(self, cap: int) -> dict[str, Any]:
        settings = self._search.settings
        options: dict[str, Any] = {
            "max_new_tokens": cap,
            "min_length": 1 + min(settings.min_length, cap),  # it counts the start mark
            "do_sample": settings.samples,
            "num_beams": 1 if settings.samples else settings.beam_size,
            "num_return_sequences": settings.beam_size if settings.samples else settings.n_best,
            "return_dict_in_generate": False,
        }
        if options["num_beams"] > 1:
            options["length_penalty"] = length_power(settings)
        if settings.samples:
            temperature, top_k, top_p, epsilon = settings.sampling
            options |= {"temperature": temperature, "top_k": top_k, "top_p": float(top_p or 1)}
            options |= {"epsilon_cutoff": epsilon} if epsilon else {}
        return options

    def _scored(self, outputs: Any, memory: Any, mask: Any, cap: int) -> list[Ending]:
        """One line's outputs with the model's own log-probabilities, which `generate` would penalise."""
        search, count = self._search, len(outputs)
        logits = self._model(
            encoder_outputs=(memory.expand(count, -1, -1),),
            attention_mask=mask.expand(count, -1),
            decoder_input_ids=outputs[:, :-1],
            use_cache=False,
        ).logits  # (outputs, steps, words)
        steps = logits.float().log_softmax(-1).gather(-1, outputs[:, 1:, None]).squeeze(-1)
        # The model had no choice of these, so they cost nothing, as in `generate`.
        if search.options.get("forced_bos_token_id") is not None:
            steps[:, 0] = 0
        if search.options.get("forced_eos_token_id") is not None:
            steps[:, cap - 1 :] = 0
        found = []
        for tokens, log_probs in zip(outputs[:, 1:].tolist(), steps.tolist(), strict=True):
            length = next((at for at, token in enumerate(tokens, 1) if token in search.ends), len(tokens))
            log_prob = sum(log_probs[:length])
            found.append(
                Ending(log_prob / length ** length_power(search.settings), log_prob, tokens[:length], [])
            )
        return found
