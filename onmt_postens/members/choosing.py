"""Joins members to a selector, giving it what only checkpoints can: word vectors, LM scores and a veto."""

import dataclasses
import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from onmt_postens.candidates import Selection
from onmt_postens.checkpoints.reader import TARGET_EMBEDDINGS, open_checkpoint
from onmt_postens.errors import InputError
from onmt_postens.files.words import VectorTable, WordVectors
from onmt_postens.members.veto import Jury
from onmt_postens.search.member import Candidates, MemberSpec
from onmt_postens.selection.methods import METHODS, build_selector, chosen_method, warn_if_too_few

_SPECIAL_WORDS = frozenset({"<unk>", "<blank>", "<s>", "</s>"})

log = logging.getLogger(__name__)


class Chooser:
    """A selector for these members. Everything that it needs is checked here, before any decoding."""

    def __init__(
        self,
        method: str | None,
        specs: Sequence[MemberSpec],
        lm: str | os.PathLike[str] | None = None,
        device: str = "cpu",
        **selector_options: Any,
    ) -> None:
        self.method = chosen_method(method, selector_options.get("weights"))
        needs = METHODS[self.method].needs
        with_checkpoints = [spec for spec in specs if spec.checkpoints]
        if needs == "embeddings" and selector_options.get("embeddings") is None and with_checkpoints:
            selector_options["embeddings"] = target_embeddings(with_checkpoints[0])
            log.warning(
                "no --embeddings given: %s uses the target embeddings of %s",
                self.method,
                with_checkpoints[0].checkpoints[0],
            )
        if needs == "lm_score" and lm is None:
            raise InputError("LMRank needs --lm, a language model's checkpoint (see docs/training.md).")
        if needs != "lm_score" and lm is not None:
            raise InputError(f"--lm has no effect on {self.method}; leave it out, or use LMRank.")
        if own_weights := _own_weights(specs):
            if selector_options.get("weights") is not None:
                raise InputError("--members gives weights and so does --weights; keep one of the two.")
            if "weights" not in METHODS[self.method].options:
                raise InputError(f"{self.method} cannot use the weights in --members; leave them out.")
            selector_options["weights"] = own_weights
        self._selector = build_selector(self.method, **selector_options)
        if specs:
            self._selector.check_members([spec.name for spec in specs])
        self._language_model = None
        if lm is not None:
            from onmt_postens.host.scoring import LanguageModel

            self._language_model = LanguageModel(lm, device)
        self._jury = Jury(specs, device) if selector_options.get("fuse") else None
        self._lock = threading.Lock()
        if specs and selector_options.get("weights") is None:
            warn_if_too_few(self.method, sum(spec.settings.n_best for spec in specs))

    def choose(
        self, lines: Candidates, sources: Sequence[str] | None = None
    ) -> tuple[Candidates, list[Selection]]:
        """The candidates, with LM scores if the method uses them, and each line's selection.

        With `sources`, the members may veto a fused text. Calls from several threads take turns.
        """
        with self._lock:
            if self._language_model:
                texts = list(dict.fromkeys(candidate.text for line in lines for candidate in line))
                scores = dict(zip(texts, self._language_model.log_probs(texts), strict=True))
                lines = [
                    [dataclasses.replace(each, lm_score=scores[each.text]) for each in line] for line in lines
                ]
            selections = self._selector.select_many(lines)
            if self._jury and sources is not None:
                selections = self._jury.review(sources, lines, selections)
        return lines, selections


def _own_weights(specs: Sequence[MemberSpec]) -> dict[str, float]:
    """The weights that the members bring, 1 for those without; empty if none has one."""
    weights = {spec.name: spec.weight for spec in specs}
    if all(weight is None for weight in weights.values()):
        return {}
    return {name: 1.0 if weight is None else weight for name, weight in weights.items()}


def target_embeddings(spec: MemberSpec) -> WordVectors:
    """The vectors of a member's first checkpoint. With subwords, a word is the sum of its pieces."""
    checkpoint = open_checkpoint(spec.checkpoints[0])
    if TARGET_EMBEDDINGS not in checkpoint.tensors:
        raise InputError(
            f"{checkpoint.path}: its target embeddings cannot be read from it; give --embeddings."
        )
    matrix = checkpoint.weights(TARGET_EMBEDDINGS)[TARGET_EMBEDDINGS]
    # Special tokens carry no meaning, and two unknown words are not alike.
    rows = [row for row, word in enumerate(checkpoint.vocab["tgt"]) if word not in _SPECIAL_WORDS]
    words = [checkpoint.vocab["tgt"][row] for row in rows]
    if not spec.settings.host_options.get("transforms"):
        return VectorTable(words, matrix[rows])
    from onmt_postens.host.options import host_namespace
    from onmt_postens.host.text import TextPipeline

    return _PieceVectors(
        VectorTable(words, matrix[rows]), TextPipeline(host_namespace(spec.settings), None).target_pieces
    )


class _PieceVectors:
    def __init__(self, pieces: WordVectors, cut: Callable[[str], list[str]]) -> None:
        self._pieces, self._cut = pieces, cut

    def lookup(self, words: Sequence[str]) -> Mapping[str, np.ndarray]:
        known = {word: self._pieces.lookup(self._cut(word)) for word in words}
        return {word: np.sum(list(pieces.values()), axis=0) for word, pieces in known.items() if pieces}
