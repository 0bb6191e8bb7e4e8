"""The log of `fairseq-generate` or `fairseq-interactive`.

Each input has an S line, and each of its hypotheses an H line (tokens), a D line (detokenised) and a P line
(each token's log-probability). The inputs come in order of length, so the whole log is held.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from onmt_postens.errors import InputError
from onmt_postens.files.toolkits.lists import Entry, Hypothesis, ListReader, checked_text, score_in

_TAGGED = re.compile(r"([SHDP])-(\d{1,12})(?:\t| +|$)")
#: With 2>&1, a line may follow a progress bar that did not end its own.
_AFTER_BAR = re.compile(r"[\r\]] *([SHDP])-(\d{1,12})\t")
_SCORE_AND_TEXT = re.compile(r"(\S*)(?:\t| *)(.*)")
_SIGN = re.compile(
    r"[HD]-\d+(\t(-?\d|-inf|nan)| +-?\d+\.\d+ )"
    r"|[\d :-]{19} \| INFO \| fairseq|\| \[\S+\] dictionary: \d+ types"
)
_OTHER_TAG = re.compile(r"[STPW]-\d+\t")
_TOTAL = re.compile(r"\| Translated ([\d,]+) sentences \(")
_SAMPLING = re.compile(r"['( ]sampling(': |=)True")
#: Up to release 0.9 the messages began so, and the scores were natural logs.
_OLD_MESSAGES = ("| loading model(s) from", "| Translated ")


@dataclass(slots=True)
class _Input:
    """An input's lines, by their tag."""

    has_source: bool = False
    tokenised: list[tuple[float | None, str]] = field(default_factory=list)
    detokenised: list[tuple[float | None, str]] = field(default_factory=list)
    #: The sum of each P line, and its number of tokens.
    sums: list[tuple[float | None, int]] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        return {"H": len(self.tokenised), "D": len(self.detokenised), "P": len(self.sums)}


class FairseqLog(ListReader):
    title = "fairseq's log"

    def __init__(self, name: str, sample: Sequence[str]) -> None:
        super().__init__(name, sample)
        self._inputs: dict[int, _Input] = {}
        self._current = -1
        #: What turns its scores into natural logs, once the log has shown their base.
        self._scale: float | None = None
        self._sampled = False
        #: Whether a run of `generate` has begun and not ended.
        self._is_running = False
        #: The number of inputs, by the closing lines.
        self._translated = 0

    @staticmethod
    def recognises(sample: Sequence[str]) -> bool:
        # A pipe may have sent no more than the first source.
        return any(map(_SIGN.match, sample)) or all(map(_OTHER_TAG.match, sample))

    def add(self, line: str) -> None:
        tagged = _TAGGED.match(line) or _AFTER_BAR.search(line)
        if not tagged:
            self._note(line)
            return
        tag, input_id, rest = tagged[1], int(tagged[2]), line[tagged.end() :]
        own = self._inputs.get(input_id)
        if own is None:
            own = self._inputs[input_id] = _Input()
        elif input_id != self._current or (tag == "S" and own.has_source):
            raise InputError(
                f"id {input_id} comes a second time, as when two runs were written to one log, or its lines "
                "were sorted; give each run as a file of its own, as fairseq wrote it"
            )
        self._current = input_id
        if tag == "S":
            own.has_source = True
        elif "\r" in rest:
            raise InputError("a progress bar cuts this line; run fairseq with --no-progress-bar")
        elif tag == "P":
            own.sums.append(_sum(rest.split()))
        else:
            score, text = _SCORE_AND_TEXT.findall(rest)[0]
            (own.tokenised if tag == "H" else own.detokenised).append((score_in(score), checked_text(text)))

    def _note(self, message: str) -> None:
        if "scores are output in base 2" in message:
            self._scale = math.log(2)
        elif message.startswith(_OLD_MESSAGES):
            self._scale = self._scale or 1.0
        if total := _TOTAL.search(message):
            self._translated += int(total[1].replace(",", "") or 0)
            self._is_running = False
        elif "| fairseq_cli.generate | loading model(s)" in message:
            self._is_running = True
        self._sampled = self._sampled or bool(_SAMPLING.search(message))

    def finish(self) -> Iterable[Entry]:
        tags = {tag for own in self._inputs.values() for tag, count in own.counts.items() if count}
        if not tags & {"H", "D"}:
            raise InputError(
                f"found no H- or D- line, so as {self.title} it holds no output; "
                "see whether the run failed or had --quiet"
            )
        for input_id, own in self._inputs.items():
            counts = {tag: count for tag, count in own.counts.items() if tag in tags}
            if len(set(counts.values())) > 1 or not any(counts.values()):
                found = " and ".join(f"{count} {tag}-" for tag, count in counts.items())
                raise InputError(
                    f"id {input_id} has {found} lines, so the log is cut off or damaged; run fairseq again"
                )
        self._check_total()
        if "D" in tags:  # These came after the change to base 2.
            self._scale = math.log(2)
        return self._sorted_entries()

    def _check_total(self) -> None:
        count = len(self._inputs)
        absent = next(input_id for input_id in range(count + 1) if input_id not in self._inputs)
        if self._translated > count:
            raise InputError(
                f"says that {self._translated} sentences were translated, but holds {count} and lacks id "
                f"{absent}; lines were lost, so copy the log or run fairseq again"
            )
        if self._is_running:
            raise InputError(
                f'lacks id {absent} and the closing line "Translated N sentences", so the run was cut off; '
                "run fairseq again"
            )

    def _sorted_entries(self) -> Iterator[Entry]:
        for input_id in sorted(self._inputs):
            own = self._inputs.pop(input_id)
            hypotheses = []
            for rank, (score, text) in enumerate(own.detokenised or own.tokenised):
                total, length = own.sums[rank] if own.sums else (None, 0)
                # The H line's score is divided by a power of the length, so the P line gives the sum.
                log_prob = total * self._scale if total is not None and self._scale else None
                search_score = None if score is None else score * (self._scale or 1.0)
                hypotheses.append(Hypothesis(text, search_score, log_prob, length or None, self._sampled))
            yield input_id, hypotheses


def _sum(cells: Sequence[str]) -> tuple[float | None, int]:
    try:
        total = sum(map(float, cells))
    except ValueError:
        raise InputError("a P- line holds more than numbers; the line is cut off or damaged") from None
    return None if math.isnan(total) or not cells else total, len(cells)
