"""Warnings about settings and sources that will not do what the user expects."""

import logging
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import first_few

#: The paper's small models miss a seventh of their test words; text in the wrong case misses nearly all.
_MOST_UNKNOWN_SHARE = 0.5
_FEWEST_WORDS = 8
#: A model knows nearly every piece that its own subword model cuts.
_MOST_UNKNOWN_PIECES = 0.15
_FEWEST_PIECES = 100
#: A member's name, and what it has noticed that a source in the wrong form would cause.
_SYMPTOM = re.compile(r"(.+?): ((?:most|many) [^;]*not in the vocabulary.*)")
#: Where symptoms are logged. Those of other processes arrive through the last.
_LOGGERS = (__name__, "onmt_postens.runtime.workers")
#: The member that this thread decodes with, and whether its chunk skips the transforms.
_decoding = ContextVar("decoding", default=("a model", False))

log = logging.getLogger(__name__)


def warn_of_idle_settings(settings: DecodeSettings) -> None:
    options = settings.host_options
    needs = {
        "random_sampling_temp": (
            settings.samples,
            "-random_sampling_topk, -random_sampling_topp or -epsilon_cutoff",
        ),
        "phrase_table": (settings.replace_unk or settings.ban_unk_token, "-replace_unk"),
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


@contextmanager
def decoding(member: str, skips_transforms: bool) -> Iterator[None]:
    """Tells `SourceNotices` whose sources it sees, and in which form."""
    token = _decoding.set((member, skips_transforms))
    try:
        yield
    finally:
        _decoding.reset(token)


class SaidOnce(logging.Filter):
    """Members that are alike notice the same things, so each is held back and said with all their names."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()
        self._members: dict[str, set[str]] = {}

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
            noticed, self._members = self._members, {}
            for symptom, members in noticed.items():
                self._said.add(symptom)
                log.warning("%s: %s", first_few(sorted(members)), symptom)

    def filter(self, record: logging.LogRecord) -> bool:
        if not (found := _SYMPTOM.fullmatch(record.getMessage())):
            return True
        member, symptom = found.groups()
        if symptom not in self._said:
            self._members.setdefault(symptom, set()).add(member)
        return False


class SourceNotices:
    """Looks at one member's sources as it decodes them, and says each thing once."""

    def __init__(self, settings: DecodeSettings, vocabulary: Container[str]) -> None:
        self._settings = settings
        self._vocabulary = vocabulary
        options = settings.host_options
        self._subword_model = options.get("transforms") and options.get("src_subword_model")
        self._has_warned = False

    def check_words(self, sources: Iterable[Sequence[str]]) -> None:
        """`sources` are the lines' tokens."""
        if self._has_warned:
            return
        unknown = [word not in self._vocabulary for line in sources for word in line if word]
        share = sum(unknown) / max(1, len(unknown))
        member, in_pieces = _decoding.get()
        many = len(unknown) >= _FEWEST_PIECES and share > _MOST_UNKNOWN_PIECES
        most = len(unknown) >= _FEWEST_WORDS and share > _MOST_UNKNOWN_SHARE
        what = "many of the source's subword pieces"
        if in_pieces and (many or most):
            cure = "give raw text, which each member cuts with its own subword model"
        elif self._subword_model and many:
            cure = "check the source's case and language"
            # A stored one has been held against the vocabulary.
            if given := self._settings.without_own_subwords().host_options.get("src_subword_model"):
                cure += f", and that {given} is the model's own -src_subword_model"
        elif most:
            what = "most source words"
            cure = "give -src the case and the tokenisation of the training text, or its -transforms"
        else:
            return
        self._has_warned = True
        log.warning("%s: %s are not in the vocabulary; %s.", member, what, cure)
