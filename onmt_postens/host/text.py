"""From the user's lines to the host's examples, and from its tokens back to text."""

import argparse
import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onmt.constants import CorpusName, CorpusTask
from onmt.inputters.text_corpus import ParallelCorpus, ParallelCorpusIterator
from onmt.inputters.text_utils import parse_features, process
from onmt.transforms import TransformPipe, get_transforms_cls, make_transforms

from onmt_postens.decoder.member import Chunk
from onmt_postens.decoder.text import LINE_BREAK, read_phrase_table, setting_up, warn_of_emptied_lines
from onmt_postens.errors import InputError
from onmt_postens.files.lines import one_line

log = logging.getLogger(__name__)


class _ChunkCorpus(ParallelCorpus):
    """A chunk's lines. Unlike the host's corpus, it takes ￨ as plain text when there are no features."""

    def __init__(self, chunk: Chunk, features: int, defaults: str | None) -> None:
        super().__init__(CorpusName.INFER, None, None, n_src_feats=features, src_feats_defaults=defaults)
        self._chunk = chunk

    def load(self, offset: int = 0, stride: int = 1) -> Iterator[dict[str, Any]]:
        for index, source in self._chunk.filled_sources().items():
            example: dict[str, Any] = {"position": index}
            if self.n_src_feats:
                try:
                    source, example["src_feats"] = parse_features(
                        source, self.n_src_feats, self.src_feats_defaults
                    )
                except AssertionError:
                    raise InputError(
                        f"source line {self._chunk.first_line + index}: every word needs {self.n_src_feats} "
                        "features after ￨, or give -src_feats_defaults."
                    ) from None
            target = None if self._chunk.targets is None else one_line(self._chunk.targets[index])
            yield example | {"src": source, "src_original": source, "tgt": target, "tgt_original": target}


class TextPipeline:
    """A member's transforms, features and phrase table."""

    def __init__(self, options: argparse.Namespace, vocabs: Mapping[str, Any] | None) -> None:
        names = list(options.transforms)
        if "filtertoolong" in names:
            names.remove("filtertoolong")
            log.warning("-transforms filtertoolong is not applied: every source line gets an answer.")
        with setting_up(names):
            transforms = make_transforms(options, get_transforms_cls(names), vocabs)
        self._pipe = TransformPipe.build_from(list(transforms.values()))
        self._model_features = len((vocabs or {}).get("src_feats", ()))
        self._features = options.n_src_feats or self._model_features
        self._feature_defaults = options.src_feats_defaults
        if self._model_features not in (0, self._features):
            raise InputError(f"-n_src_feats is {self._features}, but the model has {self._model_features}.")
        self.phrase_table = read_phrase_table(options.phrase_table)

    def for_chunk(self, chunk: Chunk) -> "TextPipeline":
        """The one to use on this chunk and on its outputs."""
        if not chunk.skips_transforms:
            return self
        bare = copy.copy(self)
        bare._pipe = TransformPipe.build_from([])
        return bare

    def examples(self, chunk: Chunk) -> list[dict[str, Any]]:
        """The host's examples, each with its "position" in the chunk. Blank lines have none."""
        corpus = _ChunkCorpus(chunk, self._features, self._feature_defaults)
        lines = list(ParallelCorpusIterator(corpus, self._pipe))
        positions = [example["position"] for example, _, _ in lines]
        examples = process(CorpusTask.INFER, lines) or []
        warn_of_emptied_lines(chunk, set(positions) - {example["position"] for example in examples})
        if not self._model_features:
            for example in examples:
                example["src"].pop("feats", None)
        return examples

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        """Each line's tokens, by its position."""
        return {example["position"]: example["src"]["src"].split(" ") for example in self.examples(chunk)}

    def prefixes(self, chunk: Chunk) -> dict[int, list[str]]:
        return {each["position"]: each["tgt"]["tgt"].split() for each in self.examples(chunk) if each["tgt"]}

    def text(self, tokens: Sequence[str]) -> str:
        """The transforms undone, on one line."""
        return self._pipe.apply_reverse(" ".join(tokens)).replace("\n", LINE_BREAK).replace("\r", " ")

    def target_pieces(self, word: str) -> list[str]:
        pieces = [word]
        for transform in self._pipe.transforms:
            if hasattr(transform, "tokenize_string"):
                pieces = transform.tokenize_string(" ".join(pieces), "tgt")
        return pieces
