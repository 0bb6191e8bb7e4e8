"""Answers with a causal Hugging Face model, through its `generate`, so that no line affects another."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from onmt_postens.candidates import CUT_OFF, Candidate, Candidates
from onmt_postens.decoder.member import Chunk, Progress, empty_answer
from onmt_postens.decoder.sampling import sample_seed
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.members.hugging_face.causal import CausalOptions
from onmt_postens.members.hugging_face.prompt import written
from onmt_postens.members.hugging_face.prompt_pasts import PromptPasts
from onmt_postens.members.hugging_face.rules import length_power
from onmt_postens.members.hugging_face.search import HuggingFaceSearch, batches_by_cap


@dataclass(frozen=True)
class _Row:
    """One sequence of a batch: a line, or one of its samples."""

    position: int
    rank: int
    prompt: list[int]
    #: The most tokens of its answer.
    cap: int
    seed: int


class CausalMember:
    def __init__(
        self, search: HuggingFaceSearch, options: CausalOptions, tokenizer: Any, model: Any, device: str
    ) -> None:
        self._search, self._options, self._tokenizer, self._device = search, options, tokenizer, device
        self._model = model.to(device).eval()
        # `generate` would apply a stored penalty to the padding too; `_RowRules` does it instead.
        self._model.generation_config = transformers.GenerationConfig()
        self._pasts = PromptPasts(self._model, device)
        self._has_beams = search.settings.beam_size > 1 and not search.settings.samples
        # Many models have no padding token. Any will do, since it is masked.
        self._pad = options.ends[0] if options.ends else 0

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        settings = self._search.settings
        rows = self._rows(chunk)
        progress(sum(not source.strip() for source in chunk.sources))
        if self._has_beams:
            batches = [[row] for row in rows]
        else:
            places = batches_by_cap([len(row.prompt) for row in rows], [row.cap for row in rows], settings)
            batches = [[rows[place] for place in batch] for batch in places]
        answers: Candidates = [[] for _ in chunk.sources]
        for batch in batches:
            with torch.inference_mode():
                self._pasts.hold([row.prompt for row in batch])
                for row, outputs in zip(batch, self._generate(batch), strict=True):
                    answers[row.position] += [
                        self._candidate(row, rank, tokens) for rank, tokens in enumerate(outputs, row.rank)
                    ]
                    progress(int(len(answers[row.position]) == settings.n_best))
        self._pasts.hold([])
        return [line or empty_answer(self._search.member) for line in answers]

    def close(self) -> None:
        """Nothing is held but memory."""

    def _rows(self, chunk: Chunk) -> list[_Row]:
        settings, rows = self._search.settings, []
        for position, source in enumerate(chunk.sources):
            if source.strip():
                conversation = chunk.conversation(position)
                prompter = self._options.prompter(
                    self._search.prompt, settings, self._tokenizer, conversation
                )
                prompt, length = prompter.encoded(source, chunk.first_line + position)
                cap = min(settings.length_cap(length), self._options.context - len(prompt))
                for rank in range(settings.n_best if settings.samples else 1):
                    seed = sample_seed(settings.seed, self._search.random_stream, source, rank)
                    rows.append(_Row(position, rank, prompt, cap, seed))
        return rows

    def _generate(self, rows: Sequence[_Row]) -> list[list[list[int]]]:
        """For each row its outputs, of which only a beam search has several. They are padded at the end."""
        settings, options = self._search.settings, self._options
        width = max(len(row.prompt) for row in rows)
        paddings = [width - len(row.prompt) for row in rows]
        ids = [[self._pad] * padding + row.prompt for row, padding in zip(rows, paddings, strict=True)]
        mask = [[0] * padding + [1] * (width - padding) for padding in paddings]

        def have_stopped(sequences: Any, *_: Any, **__: Any) -> Any:
            stopped = [self._has_stopped(tokens) for tokens in sequences[:, width:].tolist()]
            return torch.tensor(stopped, device=sequences.device)

        unknown = self._tokenizer.unk_token_id
        # GPT-2's unknown token is its end mark.
        bans_unknown = settings.ban_unk_token and unknown not in (None, *options.ends)
        beams: dict[str, float] = {}
        if self._has_beams:
            beams = {"num_beams": settings.beam_size, "num_return_sequences": settings.n_best}
            beams["length_penalty"] = length_power(settings)
        outputs = self._model.generate(
            input_ids=torch.tensor(ids, device=self._device),
            attention_mask=torch.tensor(mask, device=self._device),
            max_new_tokens=rows[0].cap,
            min_new_tokens=min(settings.min_length, rows[0].cap) or None,
            eos_token_id=list(options.ends) or None,
            pad_token_id=self._pad,
            suppress_tokens=[unknown] if bans_unknown else None,
            logits_processor=[_RowRules(rows, width, settings, options.repetition_penalty)],
            stopping_criteria=[have_stopped] if options.stops else [],
            **self._pasts.cache([row.prompt for row in rows] * (settings.beam_size if beams else 1)),
            **beams,
        )
        return outputs[:, width:].reshape(len(rows), -1, outputs.shape[1] - width).tolist()

    def _candidate(self, row: _Row, rank: int, tokens: list[int]) -> Candidate:
        member, sampled = self._search.member, self._search.settings.samples
        end = next((at for at, token in enumerate(tokens, 1) if token in self._options.ends), len(tokens))
        length = bisect.bisect_left(range(end), True, key=lambda count: self._has_stopped(tokens[:count]))
        tokens = tokens[:length]
        is_finished = tokens[-1] in self._options.ends or self._has_stopped(tokens)
        cost: dict[str, Any] = {"prompt_tokens": len(row.prompt), "completion_tokens": length}
        if not is_finished and not self._options.keeps_cut_off:
            return Candidate("", member, rank=rank, sampled=sampled, finish_reason=CUT_OFF, **cost)
        text = self._text(tokens)
        stop = min((text.index(stop) for stop in self._options.stops if stop in text), default=None)
        log_prob = self._log_prob(row.prompt, tokens)
        return Candidate(
            text[:stop].rstrip(),
            member,
            log_prob,
            rank,
            length,
            search_score=log_prob / length ** length_power(self._search.settings),
            sampled=sampled,
            finish_reason=None if is_finished else CUT_OFF,
            **cost,
        )

    def _text(self, tokens: list[int]) -> str:
        """Without white space at its start, where a line break ends nothing."""
        words = [token for token in tokens if token not in self._options.ends]
        text = written(self._tokenizer, words, clean_up_tokenization_spaces=False)
        return text.lstrip()

    def _has_stopped(self, tokens: list[int]) -> bool:
        text = self._text(tokens) if self._options.stops else ""
        return any(stop in text for stop in self._options.stops)

    def _log_prob(self, prompt: list[int], tokens: list[int]) -> float:
        """The model's own, free of temperature and penalties. Unbatched, since a batch changes rounding."""
        past = self._pasts.cache([prompt])
        unread = prompt[-1:] if past else prompt
        steps = self._pasts.logits(unread + tokens[:-1], past, len(tokens)).float().log_softmax(-1)
        return float(steps.gather(-1, torch.tensor(tokens, device=self._device)[:, None]).sum())


class _RowRules(transformers.LogitsProcessor):
    """Penalises and samples each row by its own tokens and random numbers, as if it were alone."""

    def __init__(self, rows: Sequence[_Row], width: int, settings: DecodeSettings, penalty: float) -> None:
        flags = settings.host_options
        self._rows, self._width = rows, width
        self._penalty = transformers.RepetitionPenaltyLogitsProcessor(penalty) if penalty != 1 else None
        blocked = flags.get("block_ngram_repeat")
        self._blocking = transformers.NoRepeatNGramLogitsProcessor(blocked) if blocked else None
        self._generators = [torch.Generator().manual_seed(row.seed) for row in rows]
        self._warpers = _warpers(settings) if settings.samples else []

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        """Both are (sequences, ...). The beams of a search all belong to its one row."""
        beams = len(scores) // len(self._rows)
        rows = zip(self._rows, self._generators, input_ids.split(beams), scores.split(beams), strict=True)
        return torch.cat([self._row_scores(*each) for each in rows])

    def _row_scores(self, row: _Row, generator: torch.Generator, ids: Any, scores: Any) -> Any:
        if self._penalty:
            scores = self._penalty(ids[:, self._width - len(row.prompt) :], scores)
        if self._blocking:  # An answer may repeat its source.
            scores = self._blocking(ids[:, self._width :], scores)
        if not self._warpers:
            return scores
        for warper in self._warpers:
            scores = warper(ids, scores)
        drawn = torch.multinomial(scores.softmax(-1).cpu(), 1, generator=generator)
        # `generate` takes the highest score, and only the drawn token is left one.
        return torch.full_like(scores, -torch.inf).scatter(-1, drawn.to(scores.device), 0.0)


def _warpers(settings: DecodeSettings) -> list[Any]:
    kinds = ("Temperature", "TopK", "TopP", "Epsilon")
    limits = zip(kinds, settings.sampling, strict=True)
    return [getattr(transformers, f"{kind}LogitsWarper")(limit) for kind, limit in limits if limit]
