"""A loaded CTranslate2 folder: from a chunk of lines, through the search, to candidates."""

import dataclasses
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_postens.candidates import CUT_OFF, Candidate, Candidates
from onmt_postens.decoder.capacity import usable_cores
from onmt_postens.decoder.member import Chunk, Progress, empty_answer
from onmt_postens.decoder.notices import SourceNotices
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.decoder.source_reader import tokens_read
from onmt_postens.decoder.token_search import Line
from onmt_postens.errors import InputError
from onmt_postens.members.ctranslate2.folder import Folder
from onmt_postens.members.ctranslate2.search import Decoder, Search, seed_sampling
from onmt_postens.members.ctranslate2.tags import Tags, no_language, requests, without_tags
from onmt_postens.members.ctranslate2.tokenizers import Tokenizer, Transforms

#: For a model without a table of positions. Self-attention over more takes gigabytes.
_MOST_SOURCE_TOKENS = 5000
_FEATURE_MARK = "￨"
_COMPUTE_TYPES = {"fp32": "float32", "fp16": "float16", "int8": "int8"}
_INSTRUCTION_LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")


@dataclass(frozen=True)
class FolderSearch:
    member: str
    folder: Folder
    settings: DecodeSettings
    tags: Tags
    prompt: str
    random_stream: int


def compute_type(settings: DecodeSettings, folder: Folder, device: str) -> str:
    """In CTranslate2's words: "default" is the type that is stored, and "auto" the device's fastest."""
    asked = _COMPUTE_TYPES.get(settings.host_options.get("precision", ""))
    kind = asked or ("auto" if settings.speed == "fast" else "default")
    is_int8 = kind in ("int8", "auto") or (kind == "default" and folder.weight_type == "int8")
    return "float32" if is_int8 and device == "cpu" and int8_overflows() else kind


def int8_overflows() -> bool:
    """x86 without VNNI adds pairs of int8 products in 16 bits. These variables hide VNNI from libraries."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    limits = filter(None, map(os.environ.get, _INSTRUCTION_LIMITS))
    if any(re.fullmatch(r"SSE.*|AVX2?|AVX512(_CORE)?", limit.upper()) for limit in limits):
        return True
    processor = Path("/proc/cpuinfo")
    return not (processor.exists() and "vnni" in processor.read_text())


def _load_translator(path: str, computes_in: str, device: str) -> Any:
    """`device` is as torch spells it. In a worker, the usable cores are that worker's share."""
    import ctranslate2

    kind, _, number = device.partition(":")
    try:
        return ctranslate2.Translator(
            path,
            device=kind,
            device_index=int(number or 0),
            compute_type=computes_in,
            intra_threads=usable_cores(),
        )
    except (RuntimeError, ValueError, IndexError) as error:
        raise InputError(
            f"CTranslate2 {ctranslate2.__version__} cannot load {path} on {device} ({error})."
        ) from error


class CTranslate2Member:
    def __init__(self, search: FolderSearch, tokenizer: Tokenizer, device: str) -> None:
        folder, settings, tags = search.folder, search.settings, search.tags
        self._search, self._tokenizer = search, tokenizer
        self._for_pieces = Transforms(settings.without_own_subwords())
        self._requests = set(requests(folder).values())
        self._notices = SourceNotices(settings, folder.source_tokens)
        config = folder.config
        added = (
            len(tags.before_source + tags.after_source) + config["add_source_bos"] + config["add_source_eos"]
        )
        self._source_limit = (folder.positions("encoder") or _MOST_SOURCE_TOKENS) - added
        decoder = Decoder(
            config["unk_token"],
            config["eos_token"],
            tags.decoder_start,
            tags.before_output,
            folder.positions("decoder"),
        )
        self._translator = _load_translator(str(folder.path), compute_type(settings, folder, device), device)
        self._run = Search(self._translator, settings, decoder).run

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        name, settings = self._search.member, self._search.settings
        if settings.samples:
            seed_sampling(
                chunk.seed(settings.seed, self._search.random_stream) if settings.seed > 0 else None
            )
        tokenizer = self._for_pieces if chunk.skips_transforms else self._tokenizer
        lines = self._lines(chunk, tokenizer)
        progress(len(chunk.sources) - len(lines))
        answers = [empty_answer(name) for _ in chunk.sources]
        for batch in self._run(lines):
            for position, hypotheses in batch.items():
                answers[position] = [
                    Candidate(
                        tokenizer.text(each.tokens),
                        name,
                        log_prob=each.log_prob,
                        rank=rank,
                        length=each.length,
                        search_score=each.score,
                        sampled=settings.samples,
                        finish_reason=CUT_OFF if each.is_cut else None,
                    )
                    for rank, each in enumerate(hypotheses)
                ]
            progress(len(batch))
        return answers

    def close(self) -> None:
        self._translator.unload_model()

    def _lines(self, chunk: Chunk, tokenizer: Tokenizer) -> dict[int, Line]:
        sources = self._sources(chunk, tokenizer)
        self._notices.check_words(list(map(self._word, tokens)) for tokens in sources.values())
        prefixes: Mapping[int, Sequence[str]] = {}
        if self._search.settings.host_options.get("tgt_file_prefix") and sources:
            prefixes = tokenizer.prefixes(chunk)
            if not prefixes:
                raise InputError("-tgt_file_prefix needs -tgt, or the prefix transform with -tgt_prefix.")
        return {
            position: self._line(tokens, prefixes.get(position, ()), chunk.first_line + position)
            for position, tokens in sources.items()
        }

    def _sources(self, chunk: Chunk, tokenizer: Tokenizer) -> dict[int, list[str]]:
        """A line or the prompt may start with a language's tag, which the subword model must not cut."""
        texts, own_tags = [""] * len(chunk.sources), {}
        for position, source in chunk.filled_sources().items():
            first, _, rest = source.partition(" ")
            if first in self._requests:
                own_tags[position], source = [first], rest
            text = source and self._search.prompt.replace("{src}", source)
            first, _, rest = text.partition(" ")
            if first in self._requests:
                own_tags.setdefault(position, [first])
                text = rest
            texts[position] = text
        sources = tokenizer.sources(dataclasses.replace(chunk, sources=texts))
        return {at: own_tags.get(at, []) + tokens for at, tokens in sources.items() if any(tokens)}

    def _line(self, tokens: list[str], prefix: Sequence[str], number: int) -> Line:
        folder, tags = self._search.folder, self._search.tags
        if folder.features and any(token.count(_FEATURE_MARK) != folder.features for token in tokens):
            raise InputError(
                f"source line {number}: every word needs {folder.features} features after {_FEATURE_MARK}."
            )
        before = tags.before_source
        if tokens[0] in self._requests:
            before, tokens = (tokens[0],), tokens[1:]
        elif len(self._requests) > 1 and self._requests.isdisjoint([*before, *tokens]):
            raise no_language(number, min(self._requests), "-tgt_lang")
        tokens = tokens[without_tags(tokens, tags)]
        limit = self._source_limit + len(tags.before_source) - len(before)
        tokens = tokens[: tokens_read(len(tokens), limit, number, self._search.settings)]
        table = self._for_pieces.phrase_table
        copies = [table.get(word, word) for word in map(self._word, tokens)]
        return Line([*before, *tokens, *tags.after_source], [""] * len(before) + copies, prefix)

    def _word(self, token: str) -> str:
        return token.partition(_FEATURE_MARK)[0] if self._search.folder.features else token
