"""A member that is a Hugging Face model, sequence-to-sequence or causal. It needs the `hf` extra."""

import dataclasses
import difflib
import functools
import importlib.util
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Interval, MinLen

from onmt_postens.decoder.devices import require_device
from onmt_postens.decoder.member import Member
from onmt_postens.decoder.notices import warn_of_idle_settings
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.files.pretrained import Pretrained, brief
from onmt_postens.files.validation import validated
from onmt_postens.members.entry import Entry
from onmt_postens.members.fingerprint import FileDigest, Fingerprint, settings_fingerprint
from onmt_postens.members.hugging_face.causal import (
    CausalOptions,
    causal_options,
    causal_settings,
    refuse_causal_keys,
    take_causal_keys,
)
from onmt_postens.members.spec import MemberSpec

#: The host's rarer options that `generate` has too.
#: The host's rarer options that these members follow, with or without the host.
RARE_OPTIONS = {
    "block_ngram_repeat": Annotated[int, Ge(0)],
    "random_sampling_topk": Annotated[int, Ge(-1)],
    "random_sampling_topp": Annotated[float, Interval(ge=0, le=1)],
    "random_sampling_temp": Annotated[float, Interval(ge=1e-3, le=1e3)],
}
_HONOURED = frozenset(
    """beam_size n_best min_length max_length max_length_ratio length_penalty alpha ban_unk_token seed
    batch_size batch_type""".split()
) | frozenset(RARE_OPTIONS)

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class HuggingFaceSpec(MemberSpec):
    #: Its name on the hub, or its folder.
    model: str
    #: A branch, tag or commit on the hub. `checked` makes it a commit, the same for every worker.
    revision: str | None
    prompt: str
    #: A multilingual model's languages, in its own codes.
    src_lang: str | None = None
    tgt_lang: str | None = None
    #: Found by `checked`: options of `generate` that must replace the model's stored ones.
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: The entry's keys that only a causal model follows.
    causal_keys: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: Found by `checked`, if the model is causal.
    causal: CausalOptions | None = None

    @classmethod
    def from_entry(cls, entry: Entry) -> "HuggingFaceSpec":
        model = entry.take("hf", Annotated[str, MinLen(1)])
        revision = entry.take("revision", str)
        prompt = entry.take_prompt()
        languages = {key: entry.take(key, str) for key in ("src_lang", "tgt_lang")}
        causal_keys = take_causal_keys(entry)
        entry.refuse_other_keys(
            {*_HONOURED, "long_source"}, "a Hugging Face model cannot follow it; see docs/language-models.md."
        )
        if os.path.isdir(folder := entry.path(model)):
            model = folder
        return cls(
            model=model,
            revision=revision,
            prompt=prompt,
            causal_keys=causal_keys,
            settings=entry.settings(),
            **languages,
        )

    def default_name(self) -> str:
        return Path(os.path.abspath(self.model)).name

    def checked(self, selecting: bool) -> "HuggingFaceSpec":
        spec = self._pinned()
        _require_safe_files(Pretrained(spec.model, spec.revision))
        is_causal = _is_causal(spec.model, spec.revision)
        tokenizer = spec._tokenizer()
        stored = _stored_options(spec.model, spec.revision)
        if is_causal:
            return spec._as_causal(stored, tokenizer)
        refuse_causal_keys(self.causal_keys, self.model)
        spec = dataclasses.replace(spec, settings=_followed(self.settings))
        overrides = _flags_over_stored(self.settings, stored, tokenizer) | spec._target_language(
            stored, tokenizer
        )
        return dataclasses.replace(spec, overrides=overrides)

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        model: Any = [self.model, self.revision]
        if not self.revision:
            model = {Path(file).name: file_digest(file) for file in self.files()}
        settings = settings_fingerprint(self.settings, file_digest)
        if self.causal:  # Its samples do not depend on their batches.
            settings = {name: value for name, value in settings.items() if not name.startswith("batch_")}
            settings["causal"] = dataclasses.asdict(self.causal)
        settings |= {"src_lang": self.src_lang, "overrides": dict(self.overrides)}
        return Fingerprint(model, settings, prompt=self.prompt)

    def load(self, device: str) -> Member:
        from onmt_postens.members.hugging_face.causal_search import CausalMember
        from onmt_postens.members.hugging_face.search import HuggingFaceMember, HuggingFaceSearch

        require_device(device)
        search = HuggingFaceSearch(self.name, self.settings, self.prompt, self.random_stream, self.overrides)
        model = _load(_model_class(self.model, self.revision), self.model, self.revision)
        if self.causal:
            return CausalMember(search, self.causal, self._tokenizer(), model, device)
        return HuggingFaceMember(search, self._tokenizer(), model, device)

    def length_option(self) -> str:
        return "`max_tokens:`" if self.causal else super().length_option()

    def weight_bytes(self) -> int:
        return _parameter_bytes(self.model, self.revision)

    def files(self) -> list[str]:
        if self.revision:
            return []
        return [str(file) for file in Path(self.model).iterdir() if file.is_file()]

    def _as_causal(self, stored: Any, tokenizer: Any) -> "HuggingFaceSpec":
        from transformers import AutoConfig

        if self.tgt_lang:
            raise InputError(f"tgt_lang: {self.model} has no languages to choose from; see `prompt:`.")
        settings = _followed(causal_settings(self.causal_keys, self.settings, stored))
        config = _load(AutoConfig, self.model, self.revision)
        options = causal_options(self.causal_keys, config, stored, tokenizer)
        options.prompter(self.prompt, settings, tokenizer).encoded("", 0)  # It must fit.
        return dataclasses.replace(self, settings=settings, causal=options)

    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        tokenizer = _load(AutoTokenizer, self.model, self.revision)
        if self.src_lang:
            self._language_token("src_lang", self.src_lang, tokenizer)
            tokenizer.src_lang = self.src_lang
        return tokenizer

    def _target_language(self, stored: Any, tokenizer: Any) -> dict[str, int]:
        """As an option of `generate`. A multilingual model without its languages is refused."""
        # The first mBART starts from the language's token; the others write it first.
        is_first_mbart = type(tokenizer).__name__ in ("MBartTokenizer", "MBartTokenizerFast")
        option = "decoder_start_token_id" if is_first_mbart else "forced_bos_token_id"
        # One that stores its target language was tuned for one pair, and its tokenizer knows the other.
        codes = _languages(tokenizer) if hasattr(tokenizer, "src_lang") else {}
        if codes and getattr(stored, option) not in codes.values() and not (self.src_lang and self.tgt_lang):
            raise InputError(
                f"{self.model} translates between many languages; give `src_lang:` and `tgt_lang:` "
                f"in its own codes, such as {', '.join(list(codes)[:3])}."
            )
        if not self.tgt_lang:
            return {}
        return {option: self._language_token("tgt_lang", self.tgt_lang, tokenizer)}

    def _language_token(self, key: str, code: str, tokenizer: Any) -> int:
        if not hasattr(tokenizer, "src_lang"):
            raise InputError(f"{key}: {self.model} has no languages to choose from; see `prompt:`.")
        tokens = _languages(tokenizer)
        if code not in tokens:
            close = difflib.get_close_matches(code, tokens, 3, 0.3) or list(tokens)[:3]
            raise InputError(
                f"{key}: {self.model} has no language {code!r}; its codes are such as {', '.join(close)}."
            )
        return tokens[code]

    def _pinned(self) -> "HuggingFaceSpec":
        """With the folder's absolute path, or the hub's commit."""
        if not importlib.util.find_spec("transformers"):
            raise InputError("a Hugging Face member needs an extra: pip install 'onmt_postens[hf]'")
        if os.path.isdir(self.model):
            if self.revision:
                raise InputError(f"{self.model} is a folder, which has no `revision:`; leave it out.")
            return dataclasses.replace(self, model=os.path.abspath(self.model))
        return dataclasses.replace(self, revision=Pretrained.find(self.model, self.revision).revision)


def _require_safe_files(model: Pretrained) -> None:
    """From the raw JSON, since transformers can run code while it loads a config."""
    from transformers.models.auto import modeling_auto as auto

    config = model.read("config.json")
    kind = config.get("model_type") if isinstance(config, dict) else None
    kinds = [*auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, *auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES]
    if kind and kind not in kinds:
        raise _wrong_kind(model.name, kind)
    model.require_no_code()


def _wrong_kind(model: str, kind: str) -> InputError:
    return InputError(
        f"{model} is a {kind} model; a member must be sequence-to-sequence, like T5, or causal, like Llama, "
        "and of a kind that the installed transformers knows."
    )


def _followed(settings: DecodeSettings) -> DecodeSettings:
    """Flags such as -transforms are meant for the checkpoints beside it, so they draw only a warning."""
    given = settings.changed()
    given.pop("replace_unk", None)  # It never does.
    if given.get("tgt_file_prefix"):
        raise InputError("-tgt_file_prefix: a Hugging Face member cannot start from a given prefix.")
    if others := [name for name in given if name not in _HONOURED]:
        log.warning("Hugging Face members do not follow -%s.", ", -".join(others))
    settings = DecodeSettings(cuts_long_source=settings.cuts_long_source).updated(
        {name: given[name] for name in given if name in _HONOURED}
    )
    if settings.length_penalty == "wu":
        raise InputError("a Hugging Face model has no -length_penalty wu; give it avg or none.")
    if settings.n_best > settings.beam_size:
        raise InputError(f"{settings.n_best} outputs a line need a -beam_size at least as large.")
    for name, value in settings.host_options.items():
        validated(RARE_OPTIONS[name], value, f"-{name}", strict=True)
    warn_of_idle_settings(settings)
    return settings


def _languages(tokenizer: Any) -> dict[str, int]:
    """A multilingual tokenizer's codes, with their tokens."""
    if hasattr(tokenizer, "lang_code_to_id"):
        return tokenizer.lang_code_to_id
    return {code: tokenizer.convert_tokens_to_ids(code) for code in tokenizer.additional_special_tokens}


def _stored_options(model: str, revision: str | None) -> Any:
    """The defaults for `generate` that come with the model. An older one has them in its config."""
    from transformers import AutoConfig, GenerationConfig

    try:
        return GenerationConfig.from_pretrained(model, revision=revision or "main")
    except OSError:
        return GenerationConfig.from_model_config(_load(AutoConfig, model, revision))


def _flags_over_stored(settings: DecodeSettings, stored: Any, tokenizer: Any) -> dict[str, Any]:
    """The options of `generate` that a stored one would otherwise defeat, or be lost to."""
    overrides: dict[str, Any] = {}
    if stored.min_new_tokens and (settings.min_length or "min_length" in settings.stated_defaults):
        overrides["min_new_tokens"] = None
    turns_off_blocking = "block_ngram_repeat" in settings.stated_defaults - settings.host_options.keys()
    if stored.no_repeat_ngram_size and turns_off_blocking:
        overrides["no_repeat_ngram_size"] = 0
    if stored.suppress_tokens and settings.ban_unk_token and tokenizer.unk_token_id is not None:
        overrides["suppress_tokens"] = [*stored.suppress_tokens, tokenizer.unk_token_id]
    return overrides


@functools.cache
def _parameter_bytes(model: str, revision: str | None) -> int:
    """The memory that the weights take as float32, found without reading them."""
    import torch
    from transformers import AutoConfig

    config, kind = _load(AutoConfig, model, revision), _model_class(model, revision)
    with torch.device("meta"):
        return 4 * kind.from_config(config, trust_remote_code=False).num_parameters()


def _model_class(model: str, revision: str | None) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    return AutoModelForCausalLM if _is_causal(model, revision) else AutoModelForSeq2SeqLM


def _is_causal(model: str, revision: str | None) -> bool:
    """If not, it is sequence-to-sequence. Any other kind is an InputError."""
    import transformers

    config = _load(transformers.AutoConfig, model, revision)
    if type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        return False
    # The library would run BERT, and Whisper's decoder, as causal models too.
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_decoder
    if (
        type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        or is_encoder
        or config.is_encoder_decoder
    ):
        raise _wrong_kind(model, config.model_type)
    return True


def _load(kind: Any, model: str, revision: str | None) -> Any:
    try:
        return kind.from_pretrained(model, revision=revision or "main", trust_remote_code=False)
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{model}: cannot be loaded ({brief(error)}).") from error
