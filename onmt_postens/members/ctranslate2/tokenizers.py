"""From the user's lines to a CTranslate2 model's tokens, and back."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

from onmt_postens.decoder.member import Chunk
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.files.lines import one_line
from onmt_postens.installation import require_decoder
from onmt_postens.members.ctranslate2.subwords import SPACE_MARK
from onmt_postens.members.subwords.transforms import member_text


class Tokenizer(Protocol):
    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        """By position in the chunk. A blank line has none."""

    def prefixes(self, chunk: Chunk) -> dict[int, list[str]]:
        """The same for the given starts of the outputs."""

    def text(self, tokens: Sequence[str]) -> str: ...


class Transforms:
    """The transforms of these settings, or plain words if they have none."""

    def __init__(self, settings: DecodeSettings) -> None:
        self._text = member_text(settings)
        self._is_sentencepiece = "sentencepiece" in settings.host_options.get("transforms", ())
        self.phrase_table = self._text.phrase_table

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        return self._text.sources(chunk)

    def prefixes(self, chunk: Chunk) -> dict[int, list[str]]:
        return self._text.prefixes(chunk)

    def text(self, tokens: Sequence[str]) -> str:
        text = self._text.text(tokens)
        # SentencePiece leaves the mark on a piece that it lacks, and Marian's vocabulary joins two models'.
        if self._is_sentencepiece and SPACE_MARK in text:
            return text.replace(SPACE_MARK, " ").lstrip(" ")
        return text


class HuggingFaceTokenizer:
    """A tokenizer.json, for a model that has no SentencePiece file, such as BART."""

    def __init__(self, path: str) -> None:
        try:
            import tokenizers
        except ImportError:
            raise InputError(f"{path} needs an extra: pip install 'onmt_postens[hf]'") from None
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(path)
        except Exception as error:  # It raises nothing narrower.
            raise InputError(f"{path}: cannot be read ({error}); copy it again.") from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        added = self._tokenizer.get_added_tokens_decoder().values()
        self._marks = {token.content for token in added if token.special} - {"<unk>"}

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        return {position: self._pieces(line) for position, line in chunk.filled_sources().items()}

    def prefixes(self, chunk: Chunk) -> dict[int, list[str]]:
        return dict(enumerate(self._pieces(one_line(line)) for line in chunk.targets or ()))

    def text(self, tokens: Sequence[str]) -> str:
        pieces = [token for token in tokens if token not in self._marks]
        decoder = self._tokenizer.decoder
        return one_line(decoder.decode(pieces) if decoder else " ".join(pieces))

    def _pieces(self, text: str) -> list[str]:
        return self._tokenizer.encode(text, add_special_tokens=False).tokens


class MosesAround:
    """An Argos package with BPE codes was trained on text that Moses had normalised and tokenised."""

    def __init__(self, subwords: Tokenizer, source_language: str, target_language: str) -> None:
        require_decoder("an Argos package with BPE codes", "sacremoses")
        from sacremoses import MosesDetokenizer

        self._subwords = subwords
        self._source_language, self._target_language = source_language, target_language
        self._detokenizer = MosesDetokenizer(target_language)

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        lines = _moses_tokenized(chunk.sources, self._source_language)
        return self._subwords.sources(dataclasses.replace(chunk, sources=lines))

    def prefixes(self, chunk: Chunk) -> dict[int, list[str]]:
        lines = chunk.targets and _moses_tokenized(chunk.targets, self._target_language)
        return self._subwords.prefixes(dataclasses.replace(chunk, targets=lines))

    def text(self, tokens: Sequence[str]) -> str:
        return self._detokenizer.detokenize(self._subwords.text(tokens).split(" "))


def _moses_tokenized(lines: Sequence[str], language: str) -> list[str]:
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    return [" ".join(tokenizer.tokenize(normalizer.normalize(line))) for line in lines]
