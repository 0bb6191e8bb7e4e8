"""A member that decodes with the patched translator: any model and any option of the host's."""

import argparse
import contextlib
import io
import itertools
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from onmt.constants import DefaultTokens, ModelTask
from onmt.decoders.ensemble import EnsembleModel
from onmt.inputters.text_utils import _addcopykeys, numericalize, tensorify, text_sort_key
from onmt.translate import GNMTGlobalScorer, Translation
from onmt.utils.alignment import build_align_pharaoh
from onmt.utils.misc import report_matrix, set_random_seed

from onmt_postens.candidates import CUT_OFF, Candidate, Candidates
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.checkpoints.words import as_written
from onmt_postens.decoder.batching import batches
from onmt_postens.decoder.member import Chunk, Progress, empty_answer
from onmt_postens.decoder.notices import SourceNotices
from onmt_postens.decoder.settings import CheckpointSearch
from onmt_postens.decoder.source_reader import MAX_TRANSFORMER_TOKENS, SourceReader, tokens_read
from onmt_postens.errors import InputError
from onmt_postens.host.loading import LoadedModel, load_model
from onmt_postens.host.options import host_namespace
from onmt_postens.host.text import TextPipeline
from onmt_postens.host.translator import PatchedGenerator, PatchedTranslator

log = logging.getLogger(__name__)

Example = dict[str, Any]


class HostMember:
    def __init__(self, search: CheckpointSearch, device: str) -> None:
        self._search, self._device = search, device
        self._options = options = host_namespace(search.settings, device)
        models = [load_model(path, options) for path in search.checkpoints]
        self._vocabs = models[0].vocabs
        self._target_words = as_written(self._vocabs["tgt"].ids_to_tokens)
        self._reader = SourceReader(open_checkpoint(search.checkpoints[0]).source_rules)
        self._pipeline = TextPipeline(options, self._vocabs)
        self._translator = _build_translator(search, models, options)
        structures = [model.model_options for model in models]
        self._pads_safely = options.coverage_penalty == "none" and all(map(_masks_padding, structures))
        self._limits_length = any(
            each.position_encoding or "transformer" in each.encoder_type + each.decoder_type
            for each in structures
        )
        self._notices = SourceNotices(search.settings, self._vocabs["src"])
        self._gold_scores: list[float] = []

    def translate(self, chunk: Chunk, progress: Progress) -> Candidates:
        if self._options.seed > 0:
            seed = chunk.seed(self._options.seed, self._search.random_stream)
            set_random_seed(seed % 2**32, self._device != "cpu")
        pipeline = self._pipeline.for_chunk(chunk)
        examples = [
            self._numericalized(example, chunk) for example in pipeline.examples(self._reader.spaced(chunk))
        ]
        self._notices.check_words(self._entries(example) for example in examples)
        progress(len(chunk.sources) - len(examples))
        answers = [empty_answer(self._search.member) for _ in chunk.sources]
        reports = {}
        for group in self._batches(examples):
            left_pad = isinstance(self._translator, PatchedGenerator)
            batch = tensorify(self._vocabs, [(example, 0) for example in group], self._device, left_pad)
            if self._options.tgt_file_prefix and "tgt" not in batch:
                raise InputError("-tgt_file_prefix needs -tgt, or the prefix transform with -tgt_prefix.")
            results = self._translator.translate_batch(batch, self._options.attn_debug)
            for line, example in enumerate(group):
                position = example["position"]
                translation = self._translation(example, results, line)
                with contextlib.redirect_stdout(io.StringIO()):  # the host prints alignment scores
                    answers[position] = self._candidates(translation, results, line, pipeline)
                    reports[position] = self._report(translation, chunk.first_line + position)
            progress(len(group))
        for _, report in sorted(reports.items()):
            if report:
                log.info("%s", report)
        return answers

    def close(self) -> None:
        if self._gold_scores:
            log.info(
                "%s", self._translator._report_score("GOLD", sum(self._gold_scores), len(self._gold_scores))
            )

    def _numericalized(self, example: Example, chunk: Chunk) -> Example:
        source = example["src"]
        _cut(source, len(self._reader.shortened(source["src"].split(" "))))
        if self._limits_length:
            number = chunk.first_line + example["position"]
            length = source["src"].count(" ") + 1
            _cut(source, tokens_read(length, MAX_TRANSFORMER_TOKENS, number, self._search.settings))
        if self._translator.copy_attn:
            _addcopykeys(self._vocabs, example)
        example = numericalize(self._vocabs, example)
        ids = self._vocabs["src"](self._entries(example))
        example["src"]["src_ids"][-len(ids) :] = ids  # A language model's begin with its start word.
        if self._options.tgt_file_prefix and example["tgt"] and not example["tgt"]["tgt"]:
            del example["tgt"]["tgt_ids"][1:-1]  # The host takes an empty prefix for one unknown word.
        return example

    def _entries(self, example: Example) -> list[str]:
        return self._reader.rules.looked_up(example["src"]["src"].split(" "))

    def _batches(self, examples: Sequence[Example]) -> Iterator[list[Example]]:
        """Lines share a batch only where the host cannot let one affect another."""

        def must_match(example: Example) -> tuple[int, int]:
            prefixed = self._options.tgt_file_prefix and example["tgt"]
            return (
                len(example["tgt"]["tgt_ids"]) if prefixed else 0,
                0 if self._pads_safely else len(example["src"]["src_ids"]),
            )

        ordered = sorted(examples, key=lambda example: (must_match(example), text_sort_key(example)))
        for _, matching in itertools.groupby(ordered, must_match):
            group = list(matching)
            lengths = [len(example["src"]["src_ids"]) for example in group]
            for positions in batches(lengths, self._options.batch_size, self._options.batch_type == "tokens"):
                yield [group[position] for position in positions]

    def _translation(self, example: Example, results: dict[str, Any], line: int) -> Translation:
        source = example["src"]["src"].split(" ")
        alignments = results["alignment"][line] or None
        attention = results["attention"][line]
        copy_weights = attention if self._options.gold_align else alignments or attention
        outputs = [
            self._tokens(ids.tolist(), example, source, copy_weights[rank])
            for rank, ids in enumerate(results["predictions"][line])
        ]
        gold, gold_score = None, float(results["gold_score"][line])
        if example["tgt"] is not None:
            gold = [self._target_words[index] for index in example["tgt"]["tgt_ids"][1:-1]]
            if not self._options.tgt_file_prefix:
                self._gold_scores.append(gold_score)
        scores = [float(score) for score in results["scores"][line]]
        return Translation(
            source, len(source), outputs, attention, scores, gold, gold_score, alignments, line
        )

    def _tokens(self, ids: list[int], example: Example, source: list[str], attention: Any) -> list[str]:
        words = self._target_words
        tokens = [
            words[index] if index < len(words) else example["src_ex_vocab"].lookup_index(index - len(words))
            for index in ids
        ]
        if tokens[-1] == DefaultTokens.EOS:
            tokens.pop()
        options = self._options
        prefix = example["tgt"]["tgt"] if options.tgt_file_prefix and example["tgt"] else ""
        given = prefix.split(" ") if prefix else []
        for step, token in enumerate(tokens):
            if token != DefaultTokens.UNK:
                continue
            if step < len(given) and (options.replace_unk or options.ban_unk_token):
                tokens[step] = given[step]
            elif options.replace_unk:
                tokens[step] = self._copied(source, attention[step].tolist(), tokens)
        return tokens

    def _copied(self, source: list[str], attention: list[float], output: list[str]) -> str:
        """The most attended source word; under -block_ngram_repeat 1, of those that the output lacks."""
        options, words = self._options, [self._pipeline.phrase_table.get(word, word) for word in source]
        blocks_words = options.block_ngram_repeat == 1 and not self._search.settings.samples
        used = set(output).difference(options.ignore_when_blocking) if blocks_words else ()
        # The empty token between two spaces is no word to copy.
        places = [at for at, word in enumerate(words) if source[at] and word not in used]
        return words[max(places, key=attention.__getitem__)] if places else DefaultTokens.UNK

    def _candidates(
        self, translation: Translation, results: dict[str, Any], line: int, pipeline: TextPipeline
    ) -> list[Candidate]:
        candidates = []
        for rank, tokens in enumerate(translation.pred_sents):
            if translation.word_aligns:
                if rank == len(translation.word_aligns):
                    break  # -gold_align has one alignment a line
                pairs = " ".join(build_align_pharaoh(translation.word_aligns[rank])[0])
                tokens = [" ".join(tokens) + DefaultTokens.ALIGNMENT_SEPARATOR + pairs]
            ids = results["predictions"][line][rank]
            candidate = Candidate(
                pipeline.text(tokens),
                self._search.member,
                log_prob=results["log_probs"][line][rank] if "log_probs" in results else None,
                rank=rank,
                length=len(ids),
                search_score=translation.pred_scores[rank],
                sampled=self._search.settings.samples,
                finish_reason=None if ids[-1] == self._vocabs["tgt"][DefaultTokens.EOS] else CUT_OFF,
            )
            candidates.append(candidate)
        return candidates

    def _report(self, translation: Translation, number: int) -> str:
        """What -verbose, -attn_debug and -align_debug log for a line."""
        options, source, best = self._options, translation.src, translation.pred_sents[0]
        parts = []
        if options.verbose:
            parts.append(translation.log(number, src_raw=source))
        if options.attn_debug:
            parts.append(report_matrix(source, [*best, DefaultTokens.EOS], translation.attns[0].tolist()))
        if options.align_debug and translation.word_aligns[0] is not None:
            target = translation.gold_sent if options.gold_align else best
            parts.append(report_matrix(source, target, translation.word_aligns[0].tolist()))
        return "\n".join(parts)


def _cut(source: dict[str, Any], length: int) -> None:
    """Keeps the first tokens of an example's source, and their features."""

    def start(tokens: str) -> str:
        return " ".join(tokens.split(" ")[:length])

    source["src"] = start(source["src"])
    if "feats" in source:
        source["feats"] = [start(feature) for feature in source["feats"]]


def _masks_padding(structure: argparse.Namespace) -> bool:
    """Convolutions, SRU cells and an RNN's separate copy attention all read the padding."""
    own_copy_attention = (
        structure.copy_attn and structure.decoder_type == "rnn" and not structure.reuse_copy_attn
    )
    return (
        structure.model_task == ModelTask.SEQ2SEQ
        and structure.encoder_type in ("rnn", "brnn", "brnn_sum", "mean", "transformer")
        and structure.decoder_type in ("rnn", "transformer")
        and structure.rnn_type != "SRU"
        and not own_copy_attention
    )


def _build_translator(
    search: CheckpointSearch, models: Sequence[LoadedModel], options: argparse.Namespace
) -> Any:
    first = models[0]
    model = (
        first.model
        if len(models) == 1
        else EnsembleModel([each.model for each in models], options.avg_raw_probs)
    )
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        scorer = GNMTGlobalScorer.from_opt(options)
    for complaint in complaints:
        log.warning("%s", complaint.message)
    kind = (
        PatchedGenerator if first.model_options.model_task == ModelTask.LANGUAGE_MODEL else PatchedTranslator
    )
    translator = kind.from_opt(
        model,
        first.vocabs,
        options,
        first.model_options,
        scorer,
        report_align=options.report_align,
        logger=log,
    )
    translator.settings = search.settings
    translator.runtime_ensemble, translator.shares = search.runtime_ensemble, search.shares
    translator.copy_attn = any(each.model_options.copy_attn for each in models)
    return translator
