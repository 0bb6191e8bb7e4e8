"""The patched translator's search, as nearly as a `ctranslate2.Translator` can run it.

CTranslate2 stops, ranks and scores in its own way. So it is asked for more hypotheses than are wanted,
with no length penalty, and the host's rules then choose among them.
"""

import itertools
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onmt_postens.decoder.batching import batches
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.decoder.token_search import Hypothesis, Line

_BATCH_LINES = 32
#: Scoring holds a row as wide as the vocabulary for each of these.
_SCORED_TOKENS = 512
#: CTranslate2 fills a beam that has too few real hypotheses with ones that score below this.
_IMPOSSIBLE = -1e9
#: The host's rarer options that the search follows. It follows all the fields of `DecodeSettings`.
SEARCH_OPTIONS = frozenset(
    "block_ngram_repeat random_sampling_topk random_sampling_topp random_sampling_temp".split()
)


@dataclass(frozen=True)
class Decoder:
    """What the search must know of a model's target side."""

    unknown: str = "<unk>"
    end: str = "</s>"
    #: The first token, for a model that has none of its own.
    start: Sequence[str] = ()
    #: Forced at the start of every output, as a language's is. They count as 0 in the log-probability.
    tags: Sequence[str] = ()
    #: The length of its table of position encodings, if it has one.
    positions: int | None = None


@dataclass
class _Ending:
    """A hypothesis as CTranslate2 gives it: with the tags, and with the end mark unless it met the cap."""

    tokens: list[str]
    log_prob: float
    attention: Sequence[Sequence[float]]
    #: The log-probability after each step, once it has been scored.
    sums: list[float] = field(default_factory=list)


def seed_sampling(seed: int | None) -> None:
    """The seed belongs to the process, so None draws one, in place of what another member has set."""
    import ctranslate2

    ctranslate2.set_random_seed(secrets.randbits(31) if seed is None else seed % 2**31)


class Search:
    """`settings.n_best` must not exceed its `beam_size`."""

    def __init__(self, translator: Any, settings: DecodeSettings, decoder: Decoder) -> None:
        self._translator = translator
        self._settings = settings
        self._decoder = decoder
        self._blocked_ngram = max(0, settings.host_options.get("block_ngram_repeat", 0))

    def run(self, lines: Mapping[int, Line]) -> Iterator[dict[int, list[Hypothesis]]]:
        """For each batch, its lines' hypotheses, best first, under the lines' keys.

        One call has one length cap, and few lines share theirs. So they are searched under rounder caps,
        and a line whose search lasts until its own cap is searched again.
        """
        caps = {key: self._settings.length_cap(len(line.copies)) for key, line in lines.items()}
        round_caps = {key: self._round_cap(cap) for key, cap in caps.items()}
        overrun = {}
        for batch in self._searched(lines, round_caps):
            for key, endings in batch.items():
                steps = max(len(ending.tokens) for ending in endings) - self._given(lines[key])
                if caps[key] < round_caps[key] and steps >= caps[key]:
                    overrun[key] = caps[key]
            yield self._hypotheses(lines, {key: batch[key] for key in batch if key not in overrun})
        for batch in self._searched(lines, overrun):
            yield self._hypotheses(lines, batch)

    def _round_cap(self, cap: int) -> int:
        """It depends on the line alone, as the output must. To draw long samples again would bias them."""
        if self._settings.samples:
            return cap
        return min(self._settings.max_length, 2 ** (cap - 1).bit_length())

    def _given(self, line: Line) -> int:
        """How many of the output's tokens are forced."""
        return len(self._decoder.tags) + len(line.prefix)

    def _searched(
        self, lines: Mapping[int, Line], caps: Mapping[int, int]
    ) -> Iterator[dict[int, Sequence[_Ending]]]:
        """For each batch of the lines that `caps` names, what had ended when the host would have stopped."""
        settings = self._settings

        def limits(key: int) -> tuple[int, int]:
            return caps[key], len(lines[key].prefix)

        ordered = sorted(caps, key=lambda key: (limits(key), len(lines[key].source)))
        by_tokens = settings.batch_type == "tokens" and settings.batch_size is not None
        for (cap, _), alike in itertools.groupby(ordered, limits):
            group = list(alike)
            lengths = [len(lines[key].source) for key in group]
            for batch in batches(lengths, settings.batch_size or _BATCH_LINES, by_tokens):
                keys = [group[at] for at in batch]
                yield dict(zip(keys, self._search([lines[key] for key in keys], cap), strict=True))

    def _search(self, lines: Sequence[Line], cap: int) -> list[Sequence[_Ending]]:
        found = self._endings(lines, cap)
        # CTranslate2 shares out the probability of a forbidden token, and gives a prefix none.
        has_own_scores = bool(
            self._settings.min_length
            or self._settings.ban_unk_token
            or self._blocked_ngram
            or lines[0].prefix
        )
        self._score(
            [
                (line, ending)
                for line, endings in zip(lines, found, strict=True)
                if has_own_scores or self._is_stop_in_doubt(endings)
                for ending in endings
            ]
        )
        return list(map(self._until_host_stops, found))

    def _endings(self, lines: Sequence[Line], cap: int) -> list[list[_Ending]]:
        settings, decoder = self._settings, self._decoder
        given = self._given(lines[0])
        longest = min(given + cap, decoder.positions - 1) if decoder.positions else given + cap
        results = self._translator.translate_batch(
            [list(line.source) for line in lines],
            [[*decoder.start, *decoder.tags, *line.prefix] for line in lines],
            max_input_length=0,
            max_decoding_length=longest,
            min_decoding_length=min(given + settings.min_length, longest) if settings.min_length else 0,
            length_penalty=0,
            disable_unk=settings.ban_unk_token,
            no_repeat_ngram_size=self._blocked_ngram,
            return_scores=True,
            return_end_token=True,
            return_attention=settings.replace_unk,
            **(self._sampling_options() if settings.samples else self._beam_options()),
        )
        found = []
        for result in results:
            if not result.hypotheses[0]:  # It does not decode a source of start and end marks alone.
                found.append([_Ending([*decoder.tags, decoder.end], 0.0, ())])
                continue
            attention = result.attention or [()] * len(result.hypotheses)
            best, *others = map(_Ending, result.hypotheses, result.scores, attention)
            found.append([best, *(ending for ending in others if ending.log_prob > _IMPOSSIBLE)])
        return found

    def _beam_options(self) -> dict[str, Any]:
        """It stops once its top beam has ended and it has this many: seldom before the host would."""
        width = self._settings.beam_size
        count = width + self._settings.n_best - 1
        return {"beam_size": width, "num_hypotheses": count, "patience": count / width}

    def _sampling_options(self) -> dict[str, Any]:
        """As the host does, it draws -beam_size samples, of which the likeliest come first."""
        temperature, top_k, top_p, _ = self._settings.sampling
        return {
            "beam_size": 1,
            "num_hypotheses": 1 if top_k == 1 else self._settings.beam_size,
            "sampling_topk": top_k,
            "sampling_topp": top_p or 1,
            "sampling_temperature": temperature,
        }

    def _score(self, pairs: Sequence[tuple[Line, _Ending]]) -> None:
        """Gives these endings the model's own log-probabilities, step by step."""
        decoder = self._decoder
        results = self._translator.score_batch(
            [list(line.source) for line, _ in pairs],
            [[*decoder.start, *self._without_end(ending.tokens)] for _, ending in pairs],
            max_input_length=0,
            max_batch_size=_SCORED_TOKENS,
            batch_type="tokens",
        )
        for (_, ending), result in zip(pairs, results, strict=True):
            # It scores an end mark even after an output that met the cap.
            steps = [0.0] * len(decoder.tags) + result.log_probs[len(decoder.tags) : len(ending.tokens)]
            ending.sums = list(itertools.accumulate(steps))
            ending.log_prob = ending.sums[-1]

    def _is_stop_in_doubt(self, endings: Sequence[_Ending]) -> bool:
        """Without the steps' scores, the stop comes too early if anything. Mostly that changes nothing."""
        return self._best(self._until_host_stops(endings)) != self._best(endings)

    def _until_host_stops(self, endings: Sequence[_Ending]) -> Sequence[_Ending]:
        """The host stops at the first step at which its top beam ends and it has `n_best` hypotheses."""
        if self._settings.samples:
            return endings
        for step in sorted({len(ending.tokens) for ending in endings}):
            ended = [ending for ending in endings if len(ending.tokens) <= step]
            ending_now = max(ending.log_prob for ending in ended if len(ending.tokens) == step)
            going_on = [
                ending.sums[step - 1] if ending.sums else ending.log_prob
                for ending in endings
                if len(ending.tokens) > step
            ]
            if len(ended) >= self._settings.n_best and ending_now >= max(going_on, default=-math.inf):
                return ended
        return endings

    def _best(self, endings: Sequence[_Ending]) -> list[_Ending]:
        return sorted(endings, key=self._search_score, reverse=True)[: self._settings.n_best]

    def _search_score(self, ending: _Ending) -> float:
        settings = self._settings
        temperature = settings.sampling.temperature if settings.samples else 1
        return ending.log_prob / temperature / settings.length_divisor(len(ending.tokens))

    def _hypotheses(
        self, lines: Mapping[int, Line], found: Mapping[int, Sequence[_Ending]]
    ) -> dict[int, list[Hypothesis]]:
        best = {key: self._best(endings) for key, endings in found.items()}
        if self._settings.replace_unk:
            self._mend_first_attention([(lines[key], ending) for key in best for ending in best[key]])
        return {key: [self._hypothesis(lines[key], ending) for ending in best[key]] for key in best}

    def _mend_first_attention(self, pairs: Sequence[tuple[Line, _Ending]]) -> None:
        """In a batch, CTranslate2's beam search gives a line another line's attention for the first step."""
        pairs = [(line, ending) for line, ending in pairs if ending.tokens[0] == self._decoder.unknown]
        results = self._translator.translate_batch(
            [list(line.source) for line, _ in pairs],
            [list(self._decoder.start) for _ in pairs],
            beam_size=1,
            max_batch_size=_BATCH_LINES,
            max_input_length=0,
            max_decoding_length=1,
            return_attention=True,
        )
        for (_, ending), result in zip(pairs, results, strict=True):
            ending.attention = [result.attention[0][0], *ending.attention[1:]]

    def _hypothesis(self, line: Line, ending: _Ending) -> Hypothesis:
        settings, skipped = self._settings, len(self._decoder.tags)
        tokens = self._without_end(ending.tokens)[skipped:]
        for step, token in enumerate(tokens):
            if token != self._decoder.unknown:
                continue
            if step < len(line.prefix) and (settings.replace_unk or settings.ban_unk_token):
                tokens[step] = line.prefix[step]
            elif settings.replace_unk:
                tokens[step] = self._copied(line, ending.attention[skipped + step], tokens)
        is_cut = ending.tokens[-1] != self._decoder.end
        return Hypothesis(tokens, ending.log_prob, len(ending.tokens), self._search_score(ending), is_cut)

    def _copied(self, line: Line, attention: Sequence[float], output: Sequence[str]) -> str:
        """The most attended source word; under -block_ngram_repeat 1, of those that the output lacks."""
        used = output if self._blocked_ngram == 1 else ()
        places = [at for at, word in enumerate(line.copies) if word and word not in used]
        return line.copies[max(places, key=attention.__getitem__)] if places else self._decoder.unknown

    def _without_end(self, tokens: Sequence[str]) -> list[str]:
        return list(tokens[:-1] if tokens[-1] == self._decoder.end else tokens)
