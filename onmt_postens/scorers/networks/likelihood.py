"""The mean log-probability of a text's tokens. Each source is read once, for all of its texts."""

import abc
import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

from onmt_postens.errors import InputError
from onmt_postens.files.pretrained import Pretrained
from onmt_postens.scorers.networks.network import Network, Tokens
from onmt_postens.scorers.scorer import Line

#: What BART's and T5's families call their attention to the source.
_CROSS_ATTENTION = (".encoder_attn", ".EncDecAttention")


def likelihood_network(files: Pretrained, device: str | None, is_fast: bool) -> "_Likelihood":
    kind = _SequenceToSequence if files.read("config.json").get("is_encoder_decoder") else _Causal
    return kind(files, device, is_fast)


class _Likelihood(Network, abc.ABC):
    @abc.abstractmethod
    def read(self, source: str | None, texts: list[str]) -> tuple[Any, list[Tokens]]:
        """The source's states, and each text's tokens."""

    @abc.abstractmethod
    def logits(self, states: Any, tokens: Any) -> Any:
        """[texts, length, vocabulary], from which each of the tokens is predicted."""

    @torch.inference_mode()
    def rate(self, texts: Sequence[str], lines: Sequence[Line]) -> Iterator[tuple[int, float]]:
        by_source = defaultdict(list)
        for place, line in enumerate(lines):
            by_source[line.source].append(place)
        for source, places in by_source.items():
            states, rows = self.read(source, [texts[place].strip() for place in places])
            for batch in self.batches(rows):
                tokens, is_real = self.padded([rows[row] for row in batch])
                for row, logits, own, real in zip(
                    batch, self.logits(states, tokens), tokens, is_real, strict=True
                ):
                    yield (
                        places[row],
                        -torch.nn.functional.cross_entropy(logits[real].float(), own[real]).item(),
                    )


class _SequenceToSequence(_Likelihood):
    def __init__(self, files: Pretrained, device: str | None, is_fast: bool) -> None:
        super().__init__(files, device, is_fast)
        if hasattr(self.tokenizer, "src_lang") and not self.tokenizer.tgt_lang:
            raise InputError(
                f"{files.name} has many languages; save a copy with its tokenizer's src_lang and tgt_lang."
            )
        self._model = self.load_model(transformers.AutoModelForSeq2SeqLM, "sequence-to-sequence model")
        layers = [layer for name, layer in self._model.named_modules() if name.endswith(_CROSS_ATTENTION)]
        self._shares_source = bool(layers)
        for layer in layers:
            layer.forward = _as_one_row(layer.forward)

    def read(self, source: str | None, texts: list[str]) -> tuple[Any, list[Tokens]]:
        cut = {"truncation": True, "max_length": self.context}
        tokens, _ = self.padded([self.tokenizer(source, **cut)["input_ids"]])
        return self._model.get_encoder()(input_ids=tokens)[0], self.tokenizer(text_target=texts, **cut)[
            "input_ids"
        ]

    def logits(self, states: Any, tokens: Any) -> Any:
        if hasattr(self._model, "prepare_decoder_input_ids_from_labels"):
            before = self._model.prepare_decoder_input_ids_from_labels(labels=tokens)
        else:
            before = _shifted(tokens, self.config.decoder_start_token_id)
        memory = states if self._shares_source else states.expand(len(tokens), -1, -1)
        return self._model(encoder_outputs=(memory,), decoder_input_ids=before, use_cache=False).logits


class _Causal(_Likelihood):
    def __init__(self, files: Pretrained, device: str | None, is_fast: bool) -> None:
        super().__init__(files, device, is_fast)
        # The library would run BERT as a causal model too, and let it see each token that it predicts.
        if type(self.config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not self.config.is_decoder:
            raise InputError(f"{files.name} writes no text; likelihood needs a model like BART, T5 or Llama.")
        self._model = self.load_model(transformers.AutoModelForCausalLM, "language model")
        self._end = self.tokenizer.eos_token_id or 0
        self._start = self._end if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id
        has_template = self.tokenizer.chat_template
        self._frame = self.chat_frame("user") if has_template else [[self._start], self.encode("\n")]

    def read(self, source: str | None, texts: list[str]) -> tuple[Any, list[Tokens]]:
        prompt, cache = [self._start], None
        if source:
            before, after = self._frame
            prompt = before + self.encode(source)[: self.context * 3 // 4 - len(before + after)] + after
            output = self._model.base_model(self.padded([prompt[:-1]])[0], use_cache=True)
            cache = getattr(output, "past_key_values", None)
        rows = [self.encode(text)[: self.context - len(prompt)] or [self._end] for text in texts]
        return (prompt, cache), rows

    def logits(self, states: Any, tokens: Any) -> Any:
        prompt, cache = states
        # Without a mask, the library fails on torch 2.2.
        mask = tokens.new_ones(len(tokens), len(prompt) - 1 + tokens.shape[1])
        if type(cache) is transformers.DynamicCache:
            cache = copy.deepcopy(cache)
            cache.batch_repeat_interleave(len(tokens))
            return self._model(
                _shifted(tokens, prompt[-1]), attention_mask=mask, past_key_values=cache
            ).logits
        whole = torch.cat([tokens.new_tensor(prompt).expand(len(tokens), -1), tokens[:, :-1]], 1)
        return self._model(whole, attention_mask=mask, use_cache=False).logits[:, len(prompt) - 1 :]


def _shifted(tokens: Any, first: int) -> Any:
    return torch.nn.functional.pad(tokens[:, :-1], (1, 0), value=first)


def _as_one_row(attend: Any) -> Any:
    """Each position attends to the source alone, so all texts can be one row, with one set of keys."""

    def forward(hidden_states: Any, **others: Any) -> Any:
        attended, *rest = attend(hidden_states.flatten(0, 1)[None], **others)
        return attended.view(hidden_states.shape), *rest

    return forward
