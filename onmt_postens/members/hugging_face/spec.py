"""A member that is a Hugging Face model, sequence-to-sequence or causal. It needs the `hf` extra."""

import dataclasses
import difflib
import json
import logging
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Interval, MinLen

from onmt_postens.decoder.devices import require_device
from onmt_postens.decoder.member import Member
from onmt_postens.decoder.notices import warn_of_idle_settings
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.files.pretrained import Pretrained
from onmt_postens.files.streams import FilePath
from onmt_postens.files.validation import validated
from onmt_postens.members.ctranslate2.folder import is_ctranslate2
from onmt_postens.members.entry import Entry, full_prompt
from onmt_postens.members.fingerprint import FileDigest, Fingerprint, settings_fingerprint
from onmt_postens.members.hugging_face.causal import (
    CausalOptions,
    causal_options,
    causal_settings,
    refuse_causal_keys,
    take_causal_keys,
)
from onmt_postens.members.hugging_face.loading import (
    config_of,
    files_of,
    is_causal,
    loaded,
    network_of,
    parameter_count,
    pinned_model,
    stored_options,
    target_words,
)
from onmt_postens.members.hugging_face.prompt import USUAL_CONTEXT
from onmt_postens.members.hugging_face.rules import obstacle
from onmt_postens.members.language_model_keys import Text
from onmt_postens.members.spec import EngineNote, MemberSpec

#: Before a model's name, where a path is expected.
_PREFIX = "hf:"
#: The host's rarer options that these members follow, with or without the host.
RARE_OPTIONS = {
    "block_ngram_repeat": Annotated[int, Ge(0)],
    "random_sampling_topk": Annotated[int, Ge(-1)],
    "random_sampling_topp": Annotated[float, Interval(ge=0, le=1)],
    "random_sampling_temp": Annotated[float, Interval(ge=1e-3, le=1e3)],
}
_HONOURED = frozenset(
    """beam_size n_best min_length max_length max_length_ratio length_penalty alpha ban_unk_token seed
    epsilon_cutoff batch_size batch_type speed engine""".split()
) | frozenset(RARE_OPTIONS)
_APART = "Use --post_ensemble, whose members may differ."

log = logging.getLogger(__name__)


def is_hugging_face(path: FilePath) -> bool:
    """Whether it has the prefix, or is a folder with the library's config."""
    try:
        return str(path).startswith(_PREFIX) or (
            "model_type" in json.loads(Path(path, "config.json").read_bytes()) and not is_ctranslate2(path)
        )
    except (OSError, ValueError, TypeError, RecursionError):
        return False


def without_prefix(path: FilePath) -> str:
    return os.fspath(path).removeprefix(_PREFIX)


def all_hugging_face(paths: Sequence[FilePath]) -> bool:
    """For the models of one search: all are, or none."""
    ours = list(filter(is_hugging_face, paths))
    if ours and (other := next((path for path in paths if path not in ours), None)):
        raise InputError(
            f"{ours[0]} is a Hugging Face model and {other} is none, so they cannot search together. {_APART}"
        )
    return bool(ours)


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
    #: In a runtime ensemble: the other models, the rule, and all their weights unless these are equal.
    partners: tuple[Pretrained, ...] = ()
    runtime_ensemble: str | None = None
    shares: tuple[float, ...] = ()
    #: Found by `checked`: options of `generate` that must replace the model's stored ones.
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: Found by `pinned`: why our own search cannot run it.
    obstacle: str | None = None
    #: The entry's keys that only a causal model follows.
    causal_keys: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: Found by `checked`, if the model is causal.
    causal: CausalOptions | None = None

    @classmethod
    def from_entry(cls, entry: Entry) -> "HuggingFaceSpec":
        named = entry.take("hf" if "hf" in entry else "model", Text | Annotated[list[Text], MinLen(1)])
        names, rule, shares = entry.take_ensemble(named if isinstance(named, list) else [named])
        revision = entry.take("revision", str)
        if revision and len(names) > 1:
            raise InputError("revision: is for one model; leave it out.")
        prompt = entry.take_prompt()
        languages = {key: entry.take(key, str) for key in ("src_lang", "tgt_lang")}
        causal_keys = take_causal_keys(entry)
        entry.refuse_other_keys(
            {*_HONOURED, "long_source"}, "a Hugging Face model cannot follow it; see docs/language-models.md."
        )
        model, *others = (
            folder if os.path.isdir(folder := entry.path(name)) else name
            for name in map(without_prefix, names)
        )
        return cls(
            model=model,
            partners=tuple(map(Pretrained, others)),
            runtime_ensemble=rule,
            shares=shares,
            revision=revision,
            prompt=prompt,
            causal_keys=causal_keys,
            settings=entry.settings(),
            **languages,
        )

    @classmethod
    def named(
        cls, paths: Sequence[FilePath], settings: DecodeSettings, prompt: str | None, **fields: Any
    ) -> "HuggingFaceSpec":
        """As -model gives them. The host's -src_lang and -tgt_lang choose a multilingual one's languages."""
        model, *others = map(without_prefix, paths)
        options = dict(settings.host_options)
        return cls(
            model=model,
            revision=None,
            partners=tuple(map(Pretrained, others)),
            prompt=full_prompt("" if prompt is None else prompt),
            src_lang=options.pop("src_lang", None),
            tgt_lang=options.pop("tgt_lang", None),
            settings=dataclasses.replace(settings, host_options=options),
            **fields,
        )

    def default_name(self) -> str:
        return self.runtime_ensemble or Path(os.path.abspath(self.model)).name

    def pinned(self) -> "HuggingFaceSpec":
        """With its models found, and known to be safe."""
        first, *partners = map(pinned_model, self._models())
        return dataclasses.replace(
            self,
            model=first.name,
            revision=first.revision,
            partners=tuple(partners),
            obstacle=self._obstacle(first),
        )

    def checked(self, selecting: bool) -> "HuggingFaceSpec":
        spec = self.pinned()
        first = spec._models()[0]
        tokenizer, stored = spec._tokenizer(first), stored_options(first)
        if self.runtime_ensemble:
            spec._require_joinable()
        if is_causal(first):
            return spec._as_causal(stored, tokenizer)
        refuse_causal_keys(self.causal_keys, self.model)
        spec = dataclasses.replace(spec, settings=_followed(self.settings))
        overrides = _flags_over_stored(self.settings, stored, tokenizer) | spec._target_language(
            stored, tokenizer
        )
        return dataclasses.replace(spec, overrides=overrides)

    def fingerprint(self, file_digest: FileDigest) -> Fingerprint:
        model: list[Any] = [
            [each.name, each.revision]
            if each.revision
            else {Path(file).name: file_digest(file) for file in files_of(each)}
            for each in self._models()
        ]
        settings = settings_fingerprint(self.settings, file_digest)
        if self.causal:  # Its samples do not depend on their batches.
            settings = {name: value for name, value in settings.items() if not name.startswith("batch_")}
            settings["causal"] = dataclasses.asdict(self.causal)
        settings |= {"src_lang": self.src_lang, "overrides": dict(self.overrides), "shares": self.shares}
        return Fingerprint(model, settings, self.runtime_ensemble, self.prompt)

    def load(self, device: str) -> Member:
        from onmt_postens.members.hugging_face.causal_search import CausalMember
        from onmt_postens.members.hugging_face.own_search import OwnSearch
        from onmt_postens.members.hugging_face.search import (
            HuggingFaceMember,
            HuggingFaceSearch,
            LibrarySearch,
        )

        require_device(device)
        first = self._models()[0]
        options = stored_options(first).to_diff_dict() | dict(self.overrides)
        search = HuggingFaceSearch(self.name, self.settings, self.prompt, self.random_stream, options)
        networks, tokenizer = map(network_of, self._models()), self._tokenizer(first)
        if self.causal:
            return CausalMember(search, self.causal, tokenizer, next(networks), device)
        if self.obstacle:
            run = LibrarySearch(search, next(networks), device).run
        else:
            run = OwnSearch(search, networks, self.runtime_ensemble, self.shares, device).run
        limits = (getattr(config_of(each), "max_position_embeddings", None) for each in self._models())
        return HuggingFaceMember(search, tokenizer, min(limit or USUAL_CONTEXT for limit in limits), run)

    def engine_note(self, device: str) -> EngineNote:
        if not self.obstacle:
            return EngineNote(logging.INFO, f"the Transformer decoder, {self.settings.speed}")
        note = f"transformers' generate ({self.obstacle})"
        if self.settings.speed == "fast":
            return EngineNote(logging.WARNING, f"{note}, which --speed fast does not speed up.")
        return EngineNote(logging.INFO, note)

    def length_option(self) -> str:
        return "`max_tokens:`" if "max_tokens" in self.causal_keys else super().length_option()

    def weight_bytes(self) -> int:
        return 4 * sum(map(parameter_count, self._models()))

    def files(self) -> list[str]:
        return [file for each in self._models() for file in files_of(each)]

    def vocabulary(self) -> Hashable:
        """Equal for models that can search together; None for one that cannot."""
        return self._vocabulary(self._models()[0])

    def _models(self) -> list[Pretrained]:
        return [Pretrained(self.model, self.revision), *self.partners]

    def _obstacle(self, model: Pretrained) -> str | None:
        if is_causal(model):
            return "it is a causal model"
        return obstacle(config_of(model), stored_options(model).to_diff_dict(), self.settings)

    def _vocabulary(self, model: Pretrained) -> Hashable:
        if self._obstacle(model):
            return None
        config, stored = config_of(model), stored_options(model)
        tokenizer, marks = self._tokenizer(model), (stored.decoder_start_token_id, str(stored.eos_token_id))
        # A Marian model may write other tokens than it reads.
        read, written = tokenizer.get_vocab(), getattr(tokenizer, "target_encoder", {})
        return frozenset(read.items()), frozenset(written.items()), target_words(config), marks

    def _require_joinable(self) -> None:
        first = self.vocabulary()
        for model in self._models():
            if reason := self._obstacle(model):
                raise InputError(
                    f"{model.name} needs transformers' generate ({reason}), "
                    f"and so cannot join a runtime ensemble. {_APART}"
                )
            if self._vocabulary(model) != first:
                raise InputError(
                    f"{model.name} and {self.model} have different vocabularies, "
                    f"so they cannot search together. {_APART}"
                )

    def _as_causal(self, stored: Any, tokenizer: Any) -> "HuggingFaceSpec":
        if self.tgt_lang:
            raise InputError(f"tgt_lang: {self.model} has no languages to choose from; see `prompt:`.")
        settings = _followed(causal_settings(self.causal_keys, self.settings, stored))
        options = causal_options(self.causal_keys, config_of(self._models()[0]), stored, tokenizer)
        options.prompter(self.prompt, settings, tokenizer).encoded("", 0)  # It must fit.
        return dataclasses.replace(self, settings=settings, causal=options)

    def _tokenizer(self, model: Pretrained) -> Any:
        from transformers import AutoTokenizer

        tokenizer = loaded(AutoTokenizer, model)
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
                f"(or -src_lang and -tgt_lang) in its own codes, such as {', '.join(list(codes)[:3])}."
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
    # transformers 5 renamed them.
    codes = getattr(tokenizer, "additional_special_tokens", None) or tokenizer.extra_special_tokens
    return {code: tokenizer.convert_tokens_to_ids(code) for code in codes}


def _flags_over_stored(settings: DecodeSettings, stored: Any, tokenizer: Any) -> dict[str, Any]:
    """The options of `generate` that the flags replace or add to."""
    overrides: dict[str, Any] = {}
    if stored.min_new_tokens and (settings.min_length or "min_length" in settings.stated_defaults):
        overrides["min_new_tokens"] = None
    if "block_ngram_repeat" in {*settings.stated_defaults, *settings.host_options}:
        overrides["no_repeat_ngram_size"] = settings.host_options.get("block_ngram_repeat", 0)
    if settings.ban_unk_token and tokenizer.unk_token_id is not None:
        overrides["suppress_tokens"] = [*(stored.suppress_tokens or ()), tokenizer.unk_token_id]
    return overrides
