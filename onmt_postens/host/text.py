"""From the user's lines to the host's examples, and from its tokens back to text."""

import argparse
import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onmt.constants import CorpusName, CorpusTask, DefaultTokens
from onmt.inputters.text_corpus import ParallelCorpus, ParallelCorpusIterator
from onmt.inputters.text_utils import parse_features, process
from onmt.transforms import TransformPipe, get_transforms_cls, make_transforms

from onmt_postens.decoder.member import Chunk
from onmt_postens.errors import InputError
from onmt_postens.files.lines import one_line, read_lines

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
        try:
            transforms = make_transforms(options, get_transforms_cls(names), vocabs)
        # Each transform fails in a way of its own on a missing or wrong option, and bpe exits.
        except (Exception, SystemExit) as error:
            raise InputError(f"-transforms {' '.join(names)}: cannot be set up ({error}).") from error
        self._pipe = TransformPipe.build_from(list(transforms.values()))
        self._model_features = len((vocabs or {}).get("src_feats", ()))
        self._features = options.n_src_feats or self._model_features
        self._feature_defaults = options.src_feats_defaults
        if self._model_features not in (0, self._features):
            raise InputError(f"-n_src_feats is {self._features}, but the model has {self._model_features}.")
        self.phrase_table = _read_phrase_table(options.phrase_table) if options.phrase_table else {}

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
        if dropped := sorted(set(positions) - {example["position"] for example in examples}):
            first = chunk.first_line + dropped[0]
            log.warning(
                "the transforms left nothing of %d lines, from line %d; they stay empty.", len(dropped), first
            )
        if not self._model_features:
            for example in examples:
                example["src"].pop("feats", None)
        return examples

    def sources(self, chunk: Chunk) -> dict[int, list[str]]:
        """Each line's tokens, by its position."""
        return {example["position"]: example["src"]["src"].split(" ") for example in self.examples(chunk)}

    def text(self, tokens: Sequence[str]) -> str:
        """The transforms undone, on one line."""
        return self._pipe.apply_reverse(" ".join(tokens)).replace("\n", DefaultTokens.SEP).replace("\r", " ")

    def target_pieces(self, word: str) -> list[str]:
        """A word as the member's subword models would cut it."""
        pieces = [word]
        for transform in self._pipe.transforms:
            if hasattr(transform, "tokenize_string"):
                pieces = transform.tokenize_string(" ".join(pieces), "tgt")
        return pieces


def _read_phrase_table(path: str) -> dict[str, str]:
    table = {}
    for number, line in enumerate(read_lines(path), 1):
        source, separator, target = line.partition(DefaultTokens.PHRASE_TABLE_SEPARATOR)
        if separator:
            table[source.strip()] = one_line(target)
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected SOURCE|||TARGET.")
    return table
