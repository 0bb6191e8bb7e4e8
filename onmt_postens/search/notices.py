"""Warnings about settings and sources that will not do what the user expects."""

import logging
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager

from onmt_postens.search.settings import DecodeSettings

#: The paper's small models miss a seventh of their test words; text in the wrong case misses nearly all.
_MOST_UNKNOWN_SHARE = 0.5
_FEWEST_WORDS = 8
#: A model knows nearly every piece that its own subword model cuts.
_MOST_UNKNOWN_PIECES = 0.15
_FEWEST_PIECES = 100
_NOT_IN_VOCABULARY = "not in a model's vocabulary"
#: What a member says here reaches the caller's process through the second.
_LOGGERS = (__name__, "onmt_postens.runtime.workers")

log = logging.getLogger(__name__)


def warn_of_idle_settings(settings: DecodeSettings) -> None:
    options = settings.host_options
    needs = {
        "random_sampling_temp": (settings.samples, "-random_sampling_topk or -random_sampling_topp"),
        "phrase_table": (settings.replace_unk, "-replace_unk"),
        "ignore_when_blocking": (options.get("block_ngram_repeat"), "-block_ngram_repeat"),
        "stepwise_penalty": (options.get("coverage_penalty"), "-coverage_penalty"),
        "alpha": (settings.length_penalty != "none" or settings.alpha == 0, "-length_penalty avg or wu"),
    }
    for name in settings.changed():
        if name in needs and not needs[name][0]:
            log.warning("-%s does nothing without %s.", name, needs[name][1])
    if settings.samples and settings.beam_size > settings.n_best and options.get("random_sampling_topk") != 1:
        log.warning(
            "sampling keeps the likeliest of %d samples (-beam_size); for fair ones give -beam_size 1, "
            "or --pool_size N with --post_ensemble.",
            settings.beam_size,
        )


class SaidOnce(logging.Filter):
    """Members that are alike notice the same things. The commands filter their whole log; Python does not."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    @contextmanager
    def filtering(self) -> Iterator[None]:
        loggers = list(map(logging.getLogger, _LOGGERS))
        for logger in loggers:
            logger.addFilter(self)
        try:
            yield
        finally:
            for logger in loggers:
                logger.removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_repeat = message in self._said
        if _NOT_IN_VOCABULARY in message:
            self._said.add(message)
        return not is_repeat


class SourceNotices:
    """Looks at one member's sources as it decodes them, and says each thing once."""

    def __init__(self, settings: DecodeSettings, vocabulary: Container[str] | None = None) -> None:
        self._settings = settings
        self._vocabulary = vocabulary
        options = settings.host_options
        self._subword_model = options.get("transforms") and options.get("src_subword_model")
        self._has_warned_of_cap = self._has_warned_of_words = False

    def check_words(self, sources: Iterable[Sequence[str]]) -> None:
        """`sources` are the lines' tokens."""
        lines = list(sources)
        self.check_lengths(map(len, lines))
        if self._has_warned_of_words or self._vocabulary is None:
            return
        unknown = [word not in self._vocabulary for line in lines for word in line if word]
        share = sum(unknown) / max(1, len(unknown))
        if self._subword_model and len(unknown) >= _FEWEST_PIECES and share > _MOST_UNKNOWN_PIECES:
            self._has_warned_of_words = True
            log.warning(
                f"many of the source's subword pieces are {_NOT_IN_VOCABULARY}; check the source's case and "
                "language, and that %s is the model's own -src_subword_model.",
                self._subword_model,
            )
        elif len(unknown) >= _FEWEST_WORDS and share > _MOST_UNKNOWN_SHARE:
            self._has_warned_of_words = True
            log.warning(
                f"most source words are {_NOT_IN_VOCABULARY}; give -src the case and the "
                "tokenisation of its training text, or its -transforms."
            )

    def check_lengths(self, lengths: Iterable[int]) -> None:
        settings = self._settings
        shortest = min(lengths, default=None)
        if (
            shortest is None
            or self._has_warned_of_cap
            or settings.length_cap(shortest) >= settings.min_length
        ):
            return
        self._has_warned_of_cap = True
        cure = (
            "raise -max_length" if settings.max_length < settings.min_length else "give -max_length_ratio 0"
        )
        log.warning("the length cap of some lines is below -min_length %d; %s.", settings.min_length, cure)
