"""Warnings about output that looks wrong, each with its cure."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from onmt_postens.candidates import CUT_OFF, REFUSED, Candidate
from onmt_postens.decoder.pieces import STRAY_MARKS, subword_marks
from onmt_postens.errors import first_few

#: The second is how SentencePiece writes the first.
_UNKNOWN_WORDS = ("<unk>", "⁇")
#: Fewer odd lines than this may be chance.
_FEWEST_LINES = 3
_MANY_UNKNOWN_LINES = 0.25
#: In long outputs, a rare word on every fourth line is no fault.
_MANY_UNKNOWN_WORDS = 0.02
#: The paper's small models leave up to a fortieth of their lines empty.
_MANY_EMPTY_LINES = 0.1
_MANY_MARKED_LINES = 0.05

log = logging.getLogger(__name__)


class OutputNotices:
    """Counts over all of an ensemble's calls, and says each thing once. It is for one thread at a time."""

    def __init__(
        self, length_options: Mapping[str, str], keeps_unknown_words: bool = False, selects: bool = False
    ) -> None:
        """`length_options` names what limits each member's outputs."""
        self._length_options = length_options
        self._keeps_unknown_words = keeps_unknown_words
        self._where_marked = " --details marks them." if selects else ""
        self._lines = self._words = 0
        self._unknown_lines = self._unknown_words = self._empty_lines = self._marked_sources = 0
        #: By member. One that writes pieces is outvoted, so the winners alone would not show it.
        self._marked_lines: Counter[str] = Counter()
        self._marks: dict[str, Counter[str]] = {}
        #: By member and `Candidate.finish_reason`.
        self._endings: Counter[tuple[str, str | None]] = Counter()
        self._said: set[str] = set()

    def watch(self, source: str, candidates: Sequence[Candidate], output: str, in_pieces: bool) -> None:
        """One line. Pieces are the right answer to a source that is `in_pieces`."""
        if not source.strip():
            return
        self._lines += 1
        self._words += len(output.split())
        self._endings.update((each.member, each.finish_reason) for each in candidates)
        is_explained = any(each.finish_reason and each.text == output for each in candidates)
        self._empty_lines += not (is_explained or output.strip())
        is_expected = self._keeps_unknown_words or any(word in source for word in _UNKNOWN_WORDS)
        unknown = 0 if is_expected or is_explained else sum(map(output.count, _UNKNOWN_WORDS))
        self._unknown_words += unknown
        self._unknown_lines += bool(unknown)
        if in_pieces:
            return
        self._marked_sources += bool(subword_marks(source))
        for candidate in candidates:
            if candidate.rank == 0 and (marks := subword_marks(candidate.text)):
                self._marked_lines[candidate.member] += 1
                self._marks.setdefault(candidate.member, Counter()).update(marks)

    def warn(self) -> None:
        """Call it after a call's last line."""
        for topic, message in self._findings():
            if topic not in self._said:
                self._said.add(topic)
                log.warning("%s", message)

    def _findings(self) -> Iterator[tuple[str, str]]:
        if members := self._members_with(CUT_OFF):
            options = " or ".join(dict.fromkeys(self._length_options[name] for name in members))
            yield CUT_OFF, self._counted(CUT_OFF, f"cut off at the limit of tokens; raise {options}")
        if self._members_with(REFUSED):
            yield REFUSED, self._counted(REFUSED, "refused, filtered or empty, and so without a vote")
        if (self._words >= 4 and 2 * self._unknown_words > self._words) or (
            self._are_many(self._unknown_lines, _MANY_UNKNOWN_LINES)
            and self._unknown_words >= _MANY_UNKNOWN_WORDS * self._words
        ):
            cause = "where a model has no token for a word and cannot copy it from the source"
            yield "unknown", f"{self._of_lines(self._unknown_lines)} hold <unk> or ⁇, {cause}."
        if self._are_many(self._empty_lines, _MANY_EMPTY_LINES):
            cure = "-min_length 1 or more keeps a model from ending at once"
            yield "empty", f"{self._of_lines(self._empty_lines)} are empty; {cure}."
        if members := list(filter(self._leaves_marks, self._marks)):
            marks = ", ".join(dict.fromkeys(self._marks[name].most_common(1)[0][0] for name in members))
            cure = (
                "give -transforms (sentencepiece, bpe or onmt_tokenize) with the model's -src_subword_model"
            )
            yield (
                "marks",
                f"{first_few(members)}: subword marks ({marks}) are left in the output; {cure} and "
                "-tgt_subword_model.",
            )

    def _members_with(self, reason: str) -> list[str]:
        return [member for member, ending in self._endings if ending == reason]

    def _counted(self, reason: str, what: str) -> str:
        members = self._members_with(reason)
        count = sum(self._endings[member, reason] for member in members)
        total = sum(each for (member, _), each in self._endings.items() if member in members)
        answers = f"{count:,} of {total:,} answers {'was' if count == 1 else 'were'}"
        return f"{first_few(members)}: {answers} {what}.{self._where_marked}"

    def _are_many(self, lines: int, share: float) -> bool:
        return lines >= max(_FEWEST_LINES, share * self._lines)

    def _of_lines(self, count: int) -> str:
        return f"{count:,} of {self._lines:,} output lines"

    def _leaves_marks(self, member: str) -> bool:
        """Not if the sources have them about as often: the user then cuts and joins the text."""
        lines = self._marked_lines[member]
        return (
            self._marks[member].total() > STRAY_MARKS
            and lines >= _MANY_MARKED_LINES * self._lines
            and lines > 4 * self._marked_sources
        )
