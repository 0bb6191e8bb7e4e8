"""Decodes Hugging Face sequence-to-sequence models with our own search: one, or a runtime ensemble."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from onmt_postens.decoder.engine import search_lines
from onmt_postens.decoder.loading import transformer_models
from onmt_postens.decoder.scorer import Source
from onmt_postens.decoder.search import Ending
from onmt_postens.members.hugging_face.layouts import laid_out
from onmt_postens.members.hugging_face.rules import search_rules
from onmt_postens.members.hugging_face.search import HuggingFaceSearch


class OwnSearch:
    def __init__(
        self,
        search: HuggingFaceSearch,
        models: Iterable[Any],
        rule: str | None,
        shares: Sequence[float],
        device: str,
    ) -> None:
        self._search, rules = search, search_rules(search.options, search.settings)
        if rule:  # Its formula says how it is normalised.
            rules = dataclasses.replace(rules, renormalises=False)
        with torch.no_grad():
            self._models = transformer_models(
                list(map(laid_out, models)), rule, shares, rules, search.settings, torch.device(device)
            )

    def run(self, sources: Mapping[int, Source]) -> Iterator[dict[int, list[Ending]]]:
        search = self._search
        for batch in search_lines(self._models, sources, search.settings, search.random_stream):
            yield {key: endings for key, (endings,) in batch.items()}
