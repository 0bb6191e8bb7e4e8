"""BERTScore's F (Zhang et al. 2020), as the bert-score package gives it without idf or rescaling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from onmt_postens.files.pretrained import Pretrained
from onmt_postens.scorers.networks.network import Tokens
from onmt_postens.scorers.networks.paired import PairedNetwork

#: The most pairs of tokens in one product.
_MOST_CELLS = 1 << 26


class _Encoding(NamedTuple):
    #: [tokens, hidden], of length 1.
    vectors: Any
    #: Each token's share of the score. The marks at both ends have none, but can be matched.
    shares: Any


class BertScoreNetwork(PairedNetwork):
    def __init__(self, files: Pretrained, device: str | None, is_fast: bool, layer: int | None) -> None:
        """With no `layer`, it takes the one at three quarters of the depth."""
        super().__init__(files, device, is_fast)
        depth = self.config.num_hidden_layers
        self.config.num_hidden_layers = -(-3 * depth // 4) if layer is None else min(layer, depth)
        model = self.load_model(transformers.AutoModel, "encoder", unused="pooler")
        self._encoder = model.get_encoder() if self.config.is_encoder_decoder else model
        marks = {self.tokenizer.cls_token_id, self.tokenizer.sep_token_id} - {None}
        self._marks = torch.tensor(list(marks), device=self.device)
        is_spaced = type(self.tokenizer).__name__.startswith(("RobertaTokenizer", "GPT2Tokenizer"))
        self._space = " " if is_spaced else ""

    def tokens(self, texts: list[str]) -> list[Tokens]:
        spaced = [text and self._space + text for text in map(str.strip, texts)]
        encoded = self.tokenizer(spaced, truncation=True, max_length=self.context, split_special_tokens=False)
        return encoded["input_ids"]

    def encodings(self, tokens: Any, is_real: Any) -> Sequence[_Encoding]:
        states = self._encoder(input_ids=tokens, attention_mask=is_real.long())[0]
        vectors = torch.nn.functional.normalize(states[is_real].float(), dim=1)
        counts = (is_real & ~torch.isin(tokens, self._marks)).float()
        shares = (counts / counts.sum(1, keepdim=True).clamp(min=1))[is_real]
        lengths = is_real.sum(1).tolist()
        return list(map(_Encoding, vectors.split(lengths), shares.split(lengths)))

    def compare(self, texts: list[_Encoding], references: list[_Encoding], source: Any) -> Any:
        columns = torch.cat([each.vectors for each in references])
        step = max(1, _MOST_CELLS // (len(columns) * max(len(each.vectors) for each in texts)))
        scores = []
        for start in range(0, len(texts), step):
            own = texts[start : start + step]
            cosines = self.product(torch.cat([each.vectors for each in own]), columns)
            precision, recall = _matched(cosines, own, references), _matched(cosines.T, references, own).T
            scores.append((2 * precision * recall / (precision + recall)).nan_to_num(0))
        return torch.cat(scores)

    def combined(self, scores: np.ndarray) -> np.ndarray:
        return scores.max(1)


def _matched(cosines: Any, rows: list[_Encoding], columns: list[_Encoding]) -> Any:
    """[rows, columns]: the mean, over one text's tokens, of the best cosine with a token of the other."""
    parts = cosines.split([len(each.shares) for each in columns], 1)
    best = torch.stack([part.amax(1) for part in parts], 1).split([len(each.shares) for each in rows])
    return torch.stack([each.shares @ own for each, own in zip(rows, best, strict=True)])
