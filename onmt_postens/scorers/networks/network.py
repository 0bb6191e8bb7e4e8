"""What the networks share: loading, precision, and batches of like length."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers

from onmt_postens.errors import InputError
from onmt_postens.files.pretrained import Pretrained, brief

#: For a model that states no limit.
_USUAL_CONTEXT = 1024
#: Padded tokens in a batch. On a CPU, more gain nothing, and their padding costs.
_CPU_TOKENS, _GPU_TOKENS = 512, 8192
_PLACEHOLDER = "\ue000"

Tokens = list[int]


class Network:
    def __init__(self, files: Pretrained, device: str | None, is_fast: bool) -> None:
        self.files = files
        try:
            self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
            torch.zeros(1, device=self.device)
        except (AssertionError, RuntimeError):
            raise InputError(f"torch has no device {device} here. Run `onmt_postens doctor`.") from None
        self.dtype = torch.bfloat16 if is_fast and _has_bfloat16(self.device) else torch.float32
        self.config = self.load(transformers.AutoConfig)
        # A text that spells a special token stays text.
        self.tokenizer = self.load(transformers.AutoTokenizer, split_special_tokens=True)
        self.tokenizer.truncation_side = "right"
        positions = getattr(self.config, "max_position_embeddings", None) or 0
        #: The most tokens that it reads.
        self.context: int = self.tokenizer.model_max_length
        if 0 < positions < self.context:
            self.context = positions - 2  # RoBERTa's start at 2.
        elif self.context > 10**9:
            self.context = _USUAL_CONTEXT

    def load(self, kind: Any, **options: Any) -> Any:
        name, revision = self.files.name, self.files.revision or "main"
        try:
            with _quiet():
                return kind.from_pretrained(name, revision=revision, trust_remote_code=False, **options)
        except Exception as error:  # Its errors come from four libraries and share no base.
            raise InputError(f"{name}: cannot be loaded ({brief(error)[:200]}).") from error

    def load_model(self, kind: Any, purpose: str, unused: str | None = None) -> Any:
        """Ready to run. The library fills missing weights at random, so only `unused` ones may be missing."""
        model, found = self.load(kind, config=self.config, output_loading_info=True)
        if missing := [key for key in found["missing_keys"] if not (unused and unused in key)]:
            raise InputError(f"{self.files.name} is no {purpose}: it has no weights for {missing[0]}.")
        return self.ready(model)

    def ready(self, model: Any) -> Any:
        model = model.eval().requires_grad_(False).to(self.device)
        for weights in model.parameters():  # Buffers, such as rotary frequencies, need their precision.
            weights.data = weights.data.to(self.dtype)
        if self.dtype == torch.float32:
            use_onednn(model, self.device)
        return model

    def product(self, rows: Any, columns: Any) -> Any:
        """`rows @ columns.T`, in float32."""
        return _onednn_linear(rows, columns) if _gains_by_onednn(self.device) else rows @ columns.T

    def encode(self, text: str) -> Tokens:
        """Whole, and with no special tokens."""
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def chat_frame(self, *roles: str) -> list[Tokens]:
        """The chat template's tokens around one message in each role, and before any missing reply."""
        messages = [{"role": role, "content": _PLACEHOLDER} for role in roles]
        written = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=roles[-1] == "user"
        )
        parts = written.split(_PLACEHOLDER)
        return self.tokenizer(parts, add_special_tokens=False, split_special_tokens=False)["input_ids"]

    def batches(self, rows: Sequence[Sequence[int]]) -> Iterator[list[int]]:
        """The rows' places, from the longest, so that too little memory shows at once."""
        most = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS
        order = sorted(range(len(rows)), key=lambda place: -len(rows[place]))
        start = 0
        while start < len(order):
            count = max(1, most // max(1, len(rows[order[start]])))
            yield order[start : start + count]
            start += count

    def padded(self, rows: Sequence[Sequence[int]], filler: int | None = None) -> tuple[Any, Any]:
        """[rows, longest] tokens, and which of them are real."""
        filler = (self.tokenizer.pad_token_id or 0) if filler is None else filler
        longest = max(map(len, rows))
        tokens = torch.tensor([[*row, *[filler] * (longest - len(row))] for row in rows], device=self.device)
        lengths = torch.tensor([[len(row)] for row in rows], device=self.device)
        return tokens, torch.arange(longest, device=self.device) < lengths


@contextmanager
def _quiet() -> Iterator[None]:
    """The library warns of the weights that a task leaves unused."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)


def _has_bfloat16(device: Any) -> bool:
    """In hardware. Elsewhere it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    with suppress(OSError):
        return device.type == "cpu" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return False


def use_onednn(model: Any, device: Any) -> None:
    """For a model in float32."""
    if _gains_by_onednn(device):
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = functools.partial(_onednn_linear, weight=layer.weight, bias=layer.bias)


def _gains_by_onednn(device: Any) -> bool:
    """torch's usual float32 product leaves AVX-512 idle on AMD's processors, and takes twice as long."""
    has_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _onednn_linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
