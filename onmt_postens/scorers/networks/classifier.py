"""A reward model's or a cross-encoder's score."""

from collections.abc import Iterator, Mapping, Sequence

import torch
import transformers

from onmt_postens.files.pretrained import Pretrained
from onmt_postens.scorers.networks.network import Network, Tokens
from onmt_postens.scorers.scorer import Line


class ClassifierNetwork(Network):
    """With one label, its logit. With several, the probability of entailment, of positive, or of the last."""

    def __init__(self, files: Pretrained, device: str | None, is_fast: bool) -> None:
        super().__init__(files, device, is_fast)
        self._model = self.load_model(transformers.AutoModelForSequenceClassification, "classifier")
        labels = self.config.id2label
        good = (number for number, label in labels.items() if label.lower().startswith(("entail", "pos")))
        self._label = next(good, -1)
        self._frame = self.chat_frame("user", "assistant") if self.tokenizer.chat_template else None

    @torch.inference_mode()
    def rate(self, texts: Sequence[str], lines: Sequence[Line]) -> Iterator[tuple[int, float]]:
        inputs = [self._input(line.source, text.strip()) for text, line in zip(texts, lines, strict=True)]
        rows = [each["input_ids"] for each in inputs]
        # A causal model finds a text's end by its padding, and without any takes one text at a time.
        filler = self.config.pad_token_id
        for batch in ([place] for place in range(len(rows))) if filler is None else self.batches(rows):
            tokens, is_real = self.padded([rows[place] for place in batch], filler)
            given = {"input_ids": tokens, "attention_mask": is_real.long()}
            if "token_type_ids" in inputs[0]:
                given["token_type_ids"], _ = self.padded([inputs[at]["token_type_ids"] for at in batch], 0)
            logits = self._model(**given).logits.float()
            scores = logits[:, 0] if logits.shape[1] == 1 else logits.softmax(1)[:, self._label]
            yield from zip(batch, scores.tolist(), strict=True)

    def _input(self, source: str | None, text: str) -> Mapping[str, Tokens]:
        """If they are too long together, the longer one loses its end."""
        if self._frame is None:
            # As a batch, since the library takes one empty text for none.
            pair = [text if source is None else (source, text)]
            encoded = self.tokenizer(pair, truncation=True, max_length=self.context)
            return (
                {key: rows[0] for key, rows in encoded.items()}
                if encoded["input_ids"][0]
                else self._nothing()
            )
        before, between, after = self._frame
        asked, reply = self.encode((source or "").strip()), self.encode(text)
        room = self.context - len(before + between + after)
        asked = asked[: max(room // 2, room - len(reply))]
        return {"input_ids": before + asked + between + reply[: room - len(asked)] + after}

    def _nothing(self) -> Mapping[str, Tokens]:
        return {"input_ids": [self.tokenizer.eos_token_id or 0]}
