"""A causal model's keys and values for its prompts: computed once, for all samples and their scores."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
import transformers

_PLAIN_LAYERS = {"full_attention", "sliding_attention"}


class PromptPasts:
    """A prompt's last token is left out, since the answer's first word comes from its logits."""

    def __init__(self, model: Any, device: str) -> None:
        self._model, self._device = model, device
        takes = inspect.signature(model.forward).parameters
        self._skips_logits = "logits_to_keep" in takes
        # transformers 5 renames it.
        self._keyword = "cache" if "cache" in takes else "past_key_values"
        layers = getattr(model.config.get_text_config(), "layer_types", None) or ()
        # A recurrent state cannot be padded, so such a model reads each sample's prompt anew.
        self._can_share = (
            self._keyword in takes
            and not getattr(model, "_is_stateful", False)
            and model._supports_default_dynamic_cache()
            and _PLAIN_LAYERS.issuperset(layers)
        )
        self._held: dict[tuple[int, ...], list[Any]] = {}

    def hold(self, prompts: Sequence[list[int]]) -> None:
        """Forgets all others. Each is read alone, so that no line changes another's rounding."""
        wanted = {tuple(prompt) for prompt in prompts if self._can_share and len(prompt) > 1}
        self._held = {prompt: self._held.get(prompt) or self._read(prompt) for prompt in wanted}

    def cache(self, prompts: Sequence[list[int]]) -> dict[str, Any]:
        """As the model's argument, a new one with a left-padded row for each; empty unless all are held."""
        if not all(tuple(prompt) in self._held for prompt in prompts):
            return {}
        width, cache = max(map(len, prompts)) - 1, transformers.DynamicCache()
        for number, layers in enumerate(zip(*(self._held[tuple(prompt)] for prompt in prompts), strict=True)):
            keys, values = (
                torch.cat(
                    [
                        torch.nn.functional.pad(each[kind], (0, 0, width - each[kind].size(2), 0))
                        for each in layers
                    ]
                )
                for kind in (0, 1)
            )
            cache.update(keys, values, number)
        return {self._keyword: cache}

    def logits(self, ids: Sequence[int], past: dict[str, Any], last: int) -> torch.Tensor:
        """[last, words]. The cache in `past` grows."""
        options = past | ({"logits_to_keep": last} if self._skips_logits else {})
        row = torch.tensor([ids], device=self._device)
        return self._model(input_ids=row, use_cache=bool(past), **options).logits[0, -last:]

    def _read(self, prompt: tuple[int, ...]) -> list[Any]:
        cache = transformers.DynamicCache()
        self.logits(prompt[:-1], {self._keyword: cache}, 1)
        return list(cache)
