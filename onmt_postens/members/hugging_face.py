"""A member that is a Hugging Face sequence-to-sequence model. It needs the `hf` extra."""

import dataclasses
import functools
import importlib.util
import itertools
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Interval, MinLen

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.errors import InputError
from onmt_postens.files.lines import one_line
from onmt_postens.files.validation import validated
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint, settings_fingerprint
from onmt_postens.members.spec import MemberSpec
from onmt_postens.search.batching import batches
from onmt_postens.search.devices import require_device
from onmt_postens.search.member import Chunk, Member, Progress, empty_answer
from onmt_postens.search.settings import DecodeSettings

#: The host's rarer options that `generate` has too.
_RARE_OPTIONS = {
    "block_ngram_repeat": Annotated[int, Ge(0)],
    "random_sampling_topk": Annotated[int, Ge(-1)],
    "random_sampling_topp": Annotated[float, Interval(ge=0, le=1)],
    "random_sampling_temp": Annotated[float, Interval(ge=1e-3, le=1e3)],
}
_HONOURED = frozenset(
    """beam_size n_best min_length max_length max_length_ratio length_penalty alpha ban_unk_token seed
    batch_size batch_type""".split()
) | frozenset(_RARE_OPTIONS)

_BATCH_LINES = 16
#: For a model that states no limit on its input.
_MAX_SOURCE_TOKENS = 4096

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class HuggingFaceSpec(MemberSpec):
    #: Its name on the hub, or its folder.
    model: str
    #: A branch, tag or commit on the hub. `checked` makes it a commit, the same for every worker.
    revision: str | None
    prompt: str

    @classmethod
    def from_entry(cls, entry: Entry) -> "HuggingFaceSpec":
        model = entry.take("hf", Annotated[str, MinLen(1)])
        revision = entry.take("revision", str)
        prompt = entry.take_prompt()
        entry.refuse_other_keys(_HONOURED, "a Hugging Face model cannot follow it; see docs/members.md.")
        if os.path.isdir(folder := entry.path(model)):
            model = folder
        return cls(model=model, revision=revision, prompt=prompt, settings=entry.settings())

    def default_name(self) -> str:
        return Path(os.path.abspath(self.model)).name

    def checked(self, selecting: bool) -> "HuggingFaceSpec":
        spec = dataclasses.replace(self, settings=_followed(self.settings))._pinned()
        spec.weight_bytes()  # It finds a model of the wrong kind.
        return spec

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        model: Any = [self.model, self.revision]
        if not self.revision:
            model = {Path(file).name: file_digest(file) for file in self.files()}
        return Fingerprint(model, settings_fingerprint(self.settings, file_digest), prompt=self.prompt)

    def load(self, device: str) -> Member:
        require_device(device)
        return HuggingFaceMember(self, device)

    def weight_bytes(self) -> int:
        return _parameter_bytes(self.model, self.revision)

    def files(self) -> list[str]:
        if self.revision:
            return []
        return [str(file) for file in Path(self.model).iterdir() if file.is_file()]

    def _pinned(self) -> "HuggingFaceSpec":
        """With the folder's absolute path, or the hub's commit."""
        if not importlib.util.find_spec("transformers"):
            raise InputError("a Hugging Face member needs an extra: pip install 'onmt_postens[hf]'")
        if os.path.isdir(self.model):
            if self.revision:
                raise InputError(f"{self.model} is a folder, which has no `revision:`; leave it out.")
            return dataclasses.replace(self, model=os.path.abspath(self.model))
        from huggingface_hub import hf_hub_download

        try:
            config = hf_hub_download(self.model, "config.json", revision=self.revision)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.model} is no folder, and the Hugging Face hub did not give it ({_brief(error)})."
            ) from error
        return dataclasses.replace(self, revision=Path(config).parent.name)


def _followed(settings: DecodeSettings) -> DecodeSettings:
    """Flags such as -replace_unk are meant for the checkpoints beside it, so they draw only a warning."""
    given = settings.changed()
    if others := [name for name in given if name not in _HONOURED]:
        log.warning("Hugging Face members do not follow -%s.", ", -".join(others))
    settings = DecodeSettings().updated({name: given[name] for name in given if name in _HONOURED})
    if settings.length_penalty == "wu":
        raise InputError("a Hugging Face model has no -length_penalty wu; give it avg or none.")
    if settings.n_best > settings.beam_size:
        raise InputError(f"{settings.n_best} outputs a line need a -beam_size at least as large.")
    for name, value in settings.host_options.items():
        validated(_RARE_OPTIONS[name], value, f"-{name}", strict=True)
    return settings


@functools.cache
def _parameter_bytes(model: str, revision: str | None) -> int:
    """The memory that the weights take as float32, found without reading them."""
    import torch
    from transformers import AutoConfig, AutoModelForSeq2SeqLM

    config = _load(AutoConfig, model, revision)
    try:
        with torch.device("meta"):
            return 4 * AutoModelForSeq2SeqLM.from_config(config, trust_remote_code=False).num_parameters()
    except ValueError as error:
        raise InputError(
            f"{model} is a {config.model_type} model; a member must be sequence-to-sequence, like T5."
        ) from error


class HuggingFaceMember:
    def __init__(self, spec: HuggingFaceSpec, device: str) -> None:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        self._spec, self._device = spec, device
        self._tokenizer = _load(AutoTokenizer, spec.model, spec.revision)
        self._model = _load(AutoModelForSeq2SeqLM, spec.model, spec.revision).to(device).eval()
        ends = self._model.generation_config.eos_token_id
        self._ends = set(ends) if isinstance(ends, list) else {ends}
        positions = getattr(self._model.config, "max_position_embeddings", None) or _MAX_SOURCE_TOKENS
        self._source_limit = min(self._tokenizer.model_max_length, positions)
        self._output_limit = positions - 1

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        import torch

        settings = self._spec.settings
        if settings.samples and settings.seed > 0:
            torch.manual_seed(chunk.seed(settings.seed, self._spec.random_stream))
        inputs, caps = {}, {}
        for position, source in chunk.filled_sources().items():
            inputs[position], length = self._encoded(source, chunk.first_line + position)
            caps[position] = max(1, min(settings.length_cap(length), self._output_limit))
        progress(len(chunk.sources) - len(inputs))
        answers = [empty_answer(self._spec.name) for _ in chunk.sources]
        for positions in self._batches(inputs, caps):
            with torch.inference_mode():
                lines = self._generate([inputs[position] for position in positions], caps[positions[0]])
            for position, candidates in zip(positions, lines, strict=True):
                answers[position] = candidates
            progress(len(positions))
        return answers

    def close(self) -> None:
        pass

    def _encoded(self, source: str, number: int) -> tuple[list[int], int]:
        """The model's input, and the source's own length. A long source is cut, but never the prompt."""
        encode = functools.partial(self._tokenizer.encode, verbose=False)
        prompt = self._spec.prompt
        own = encode(source, add_special_tokens=False)
        whole = encode(prompt.replace("{src}", source))
        is_too_long = len(whole) > self._source_limit
        while (excess := len(whole) - self._source_limit) > 0:
            if not own:
                raise InputError(f"the prompt alone is longer than the model's {self._source_limit} tokens.")
            own = own[: -math.ceil(excess / prompt.count("{src}"))]
            whole = encode(prompt.replace("{src}", self._tokenizer.decode(own)))
        if is_too_long:
            log.warning(
                "source line %d is cut to the %d tokens that %s takes.",
                number,
                self._source_limit,
                self._spec.name,
            )
        return whole, len(own)

    def _batches(self, inputs: Mapping[int, list[int]], caps: Mapping[int, int]) -> Iterator[list[int]]:
        """`generate` takes one length cap a call, so a batch holds only lines with the same cap."""
        settings = self._spec.settings
        ordered = sorted(inputs, key=lambda position: (caps[position], len(inputs[position])))
        for _, alike in itertools.groupby(ordered, caps.__getitem__):
            group = list(alike)
            lengths = [len(inputs[position]) for position in group]
            for batch in batches(
                lengths, settings.batch_size or _BATCH_LINES, settings.batch_type == "tokens"
            ):
                yield [group[index] for index in batch]

    def _generate(self, inputs: Sequence[list[int]], cap: int) -> Candidates:
        import torch

        settings = self._spec.settings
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
            found = self._scored(own, memory[line], mask[line])
            if settings.samples:  # as the host does: -beam_size samples, of which the likeliest come first
                found.sort(key=lambda each: -each["search_score"])
            answers.append(
                [Candidate(**each, rank=rank) for rank, each in enumerate(found[: settings.n_best])]
            )
        return answers

    def _search_options(self, cap: int) -> dict[str, Any]:
        settings, rare = self._spec.settings, self._spec.settings.host_options
        options: dict[str, Any] = {
            "max_new_tokens": cap,
            "min_length": 1 + min(settings.min_length, cap),  # it counts the start mark
            "do_sample": settings.samples,
            "num_beams": 1 if settings.samples else settings.beam_size,
            "num_return_sequences": settings.beam_size if settings.samples else settings.n_best,
            "return_dict_in_generate": False,
        }
        if options["num_beams"] > 1:
            options["length_penalty"] = self._length_power()
        if settings.samples:
            options["top_k"] = max(0, rare.get("random_sampling_topk", 0))
            options["top_p"] = float(rare.get("random_sampling_topp") or 1)
            options["temperature"] = float(rare.get("random_sampling_temp", 1))
        if "block_ngram_repeat" in rare:
            options["no_repeat_ngram_size"] = rare["block_ngram_repeat"]
        if settings.ban_unk_token and self._tokenizer.unk_token_id is not None:
            options["suppress_tokens"] = [self._tokenizer.unk_token_id]
        return options

    def _length_power(self) -> float:
        return self._spec.settings.alpha if self._spec.settings.length_penalty == "avg" else 0.0

    def _scored(self, outputs: Any, memory: Any, mask: Any) -> list[dict[str, Any]]:
        """One line's outputs with the model's own log-probabilities, which `generate` would penalise."""
        count = len(outputs)
        logits = self._model(
            encoder_outputs=(memory.expand(count, -1, -1),),
            attention_mask=mask.expand(count, -1),
            decoder_input_ids=outputs[:, :-1],
            use_cache=False,
        ).logits  # (outputs, steps, words)
        steps = logits.float().log_softmax(-1).gather(-1, outputs[:, 1:, None]).squeeze(-1)
        found = []
        for tokens, log_probs in zip(outputs[:, 1:].tolist(), steps.tolist(), strict=True):
            length = next((at for at, token in enumerate(tokens, 1) if token in self._ends), len(tokens))
            log_prob = sum(log_probs[:length])
            found.append(
                {
                    "text": one_line(self._tokenizer.decode(tokens[:length], skip_special_tokens=True)),
                    "member": self._spec.name,
                    "log_prob": log_prob,
                    "length": length,
                    "search_score": log_prob / length ** self._length_power(),
                }
            )
        return found


def _load(kind: Any, model: str, revision: str | None) -> Any:
    try:
        return kind.from_pretrained(model, revision=revision or "main", trust_remote_code=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{model}: cannot be loaded ({_brief(error)}).") from error


def _brief(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".")
