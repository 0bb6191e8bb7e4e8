"""The patched translator: the host's search loop over one model or several, with our own step."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from onmt.decoders.decoder import InputFeedRNNDecoder
from onmt.decoders.ensemble import EnsembleDecoderOutput, EnsembleModel
from onmt.modules import CopyGenerator
from onmt.translate.translator import GeneratorLM, Translator

from onmt_postens.decoder.combining import combine, require_numbers
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.host.search import LineBeamSearch, LineSampling, block_repeats


class _Step(NamedTuple):
    """One model's decoder output. A token is one position of one row."""

    hidden: torch.Tensor  # [tokens, hidden]
    attention: torch.Tensor | None  # [tokens, source]; the copy attention, where the model has one


class _Copying(NamedTuple):
    """Each token's source words, for copy attention."""

    source_map: torch.Tensor  # [tokens, source, distinct words], one-hot
    output_ids: torch.Tensor  # [tokens, distinct words]: the word's target id, or one past the vocabulary


class PatchedGenerator(GeneratorLM):
    """For a language model: the host's own search, with our blocking of repeats."""

    def _translate_batch_with_strategy(
        self, batch: dict[str, Any], search: Any, left_pad: bool = True
    ) -> Any:
        search.block_ngram_repeats = functools.partial(block_repeats, search)
        return super()._translate_batch_with_strategy(batch, search, left_pad)


class PatchedTranslator(Translator):
    """Build it with the host's `from_opt`, then set the attributes."""

    settings: DecodeSettings
    #: "EnsSum" or "EnsMul"; None keeps the host's arithmetic for several models.
    runtime_ensemble: str | None = None
    shares: Sequence[float] = ()

    def translate_batch(self, batch: dict[str, Any], attn_debug: bool) -> dict[str, Any]:
        """The host's results, and under "log_probs" each prediction's summed log-probability."""
        search = self._search(batch["srclen"].tolist(), attn_debug or self.replace_unk)
        with torch.no_grad():
            if self.copy_attn:
                batch["copy_ids"] = self._copy_ids(batch)
            results = self._translate_batch_with_strategy(batch, search)
        results["log_probs"] = [
            [search.log_probs[line, tuple(ids.tolist())] for ids in predictions]
            for line, predictions in enumerate(results["predictions"])
        ]
        return results

    def _search(self, source_lengths: Sequence[int], return_attention: bool) -> LineBeamSearch | LineSampling:
        shared = {
            "length_caps": [self.settings.length_cap(length) for length in source_lengths],
            "return_attention": return_attention,
            "exclusion_tokens": self._exclusion_idxs,
            "start": self._tgt_start_with,
        }
        for name in ("pad", "bos", "eos", "unk"):
            shared[name] = getattr(self, f"_tgt_{name}_idx")
        for name in (
            "beam_size",
            "n_best",
            "min_length",
            "global_scorer",
            "block_ngram_repeat",
            "ban_unk_token",
        ):
            shared[name] = getattr(self, name)
        if self.settings.samples:
            top_k, top_p, temperature = (
                self.sample_from_topk,
                self.sample_from_topp,
                self.random_sampling_temp,
            )
            return LineSampling(
                self.settings.epsilon_cutoff,
                keep_topk=top_k,
                keep_topp=top_p,
                sampling_temp=temperature,
                **shared,
            )
        return LineBeamSearch(stepwise_penalty=self.stepwise_penalty, ratio=self.ratio, **shared)

    def _copy_ids(self, batch: dict[str, Any]) -> torch.Tensor:
        """[lines, distinct words]. A word that the vocabulary lacks keeps its own column past the end."""
        size, width = self._tgt_vocab_len, batch["src_map"].size(2)
        ids = torch.arange(size, size + width).repeat(len(batch["srclen"]), 1)
        for line, words in enumerate(batch["src_ex_vocab"]):
            for column, word in enumerate(words.ids_to_tokens[:width]):
                if word in self._tgt_vocab:
                    ids[line, column] = self._tgt_vocab[word]
        return ids.to(self._dev)

    def _decode_and_generate(
        self,
        decoder_in: torch.Tensor,
        enc_out: Any,
        batch: dict[str, Any],
        src_len: torch.Tensor,
        src_map: torch.Tensor | None = None,
        step: int | None = None,
        batch_offset: torch.Tensor | None = None,
        return_attn: bool = False,
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """One search step, [rows, words] and [rows, 1, source]; without `step`, a whole given target."""
        rows, length = decoder_in.shape[:2]
        copying = None
        if src_map is not None:
            ids = batch["copy_ids"] if batch_offset is None else batch["copy_ids"][batch_offset]
            copying = _Copying(src_map.repeat_interleave(length, 0), ids.repeat_interleave(length, 0))
        joined = isinstance(self.model, EnsembleModel)
        models, memories = (self.model.models, enc_out) if joined else ([self.model], [enc_out])
        options = {
            "src_len": src_len,
            "step": step,
            "return_attn": return_attn or self.global_scorer.has_cov_pen,
        }
        steps = [
            _decoder_step(model.decoder, self._known(decoder_in), memory, options)
            for model, memory in zip(models, memories, strict=True)
        ]
        attentions = [each.attention for each in steps if each.attention is not None]
        attention = torch.stack(attentions).mean(0) if attentions else None

        if self.runtime_ensemble:
            members = (
                self._log_probs(model.generator, each, copying, isinstance(model.generator, CopyGenerator))
                for model, each in zip(models, steps, strict=True)
            )
            log_probs = combine(self.runtime_ensemble, (member.float() for member in members), self.shares)
        else:
            hidden = EnsembleDecoderOutput(each.hidden for each in steps) if joined else steps[0].hidden
            log_probs = self._log_probs(
                self.model.generator, _Step(hidden, attention), copying, self.copy_attn
            )
        require_numbers(log_probs[:, 0])
        if step is None:
            return log_probs.view(rows, length, -1), None
        return log_probs, None if attention is None else attention.unsqueeze(1)

    def _log_probs(self, generator: Any, step: _Step, copying: _Copying | None, copies: bool) -> torch.Tensor:
        """[tokens, vocabulary], and then a column for each source word when any member copies."""
        if copying is None:
            return generator(step.hidden).log_softmax(-1)
        if not copies:
            padding = (0, copying.output_ids.size(1))
            return torch.nn.functional.pad(generator(step.hidden).log_softmax(-1), padding, value=-torch.inf)
        probs = generator(step.hidden, step.attention, copying.source_map.to(step.hidden[0].dtype))
        copied = probs[:, self._tgt_vocab_len :].clone()
        probs[:, self._tgt_vocab_len :] = 0
        return probs.scatter_add_(1, copying.output_ids, copied).log_()

    def _known(self, ids: torch.Tensor) -> torch.Tensor:
        """A copied word has no embedding, so it is fed back as the unknown word."""
        return ids.masked_fill(ids >= self._tgt_vocab_len, self._tgt_unk_idx) if self.copy_attn else ids

    def _align_forward(self, batch: dict[str, Any], predictions: list[list[torch.Tensor]]) -> Any:
        return super()._align_forward(batch, [[self._known(ids) for ids in line] for line in predictions])


def _decoder_step(decoder: Any, tokens: torch.Tensor, memory: torch.Tensor, options: dict[str, Any]) -> _Step:
    hidden, attentions = decoder(tokens, memory, **options)
    hidden = hidden.flatten(0, 1)
    attention = attentions.get("copy", attentions.get("std"))
    if attention is not None:
        if isinstance(decoder, InputFeedRNNDecoder):
            attention = attention.transpose(0, 1)  # it alone stacks time first
        attention = attention.reshape(len(hidden), -1)
    return _Step(hidden, attention)
