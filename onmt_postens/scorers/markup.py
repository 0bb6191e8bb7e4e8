"""What a pipeline leaves in a text: tags, sentence marks, reasoning and subword pieces."""

import re
import string
from collections.abc import Iterable, Sequence

from onmt_postens.scorers.reasoning import all_without_reasoning
from onmt_postens.scorers.settings import RougeSettings

#: Markup on a smaller share of the lines is taken for the text's own, such as a quoted HTML tag.
_LEAST_SHARE = 0.02

# What tokenizers and corpora add. An unknown word stands for a word of the text, so it is not among them.
_SPECIAL = (
    r"</?(?:[nqst]|(?i:pad|cls|sep|[bes]os|sent|nl|newline)|extra_id_\d+|(?:start|end)_of_turn)>|<\|\w{1,24}\|>"
    r"|\[(?:PAD|CLS|(?:\w_)?SEP|[BES]OS|/?INST|unused\d+|[a-z]{2}_[A-Z]{2})\]|NEWLINE_CHAR"
    r"|<seg id=[^<>]{1,40}>|</seg>"
)
# Elsewhere than first, a bare language code is taken for a word.
_LANGUAGE = (
    r"^(?:</?s>|\s)*(?:[a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}|__[a-z]{2,3}__|>>\w{2,8}<<|<2\w{2,3}>) "
)
_SPECIAL_TOKEN = re.compile(f"{_LANGUAGE}|{_SPECIAL}")
_TAG = re.compile(
    rf"{_SPECIAL_TOKEN.pattern}|(?!.(?i:unk|oov)\W)"
    r"""(?:</?[A-Za-z][\w-]{0,23}(?: [\w:-]+=(?:"[^"<>]*"|'[^'<>]*'|[\w.-]+))*(?: ?/)?>"""
    r"|\\n|\|\|\||__[A-Za-z]{1,24}__|##[A-Z]{1,24}##|[¶⏎↵])"
)
_SENTENCE_ENDS = tuple(".!?。！？।؟")

_PIECES = {
    "@@": re.compile(r"(?<=[^\s@])@@(?: |$)|(?<=\S) @@(?=\w)"),
    "￭": re.compile(" ?￭ ?"),
    "▁": re.compile("▁"),
    "</w>": re.compile(r"(?<=\S)</w>"),
    "##": re.compile(rf" ##(?![A-Z]+##)(?=[^\s{re.escape(string.punctuation)}])"),
}
_WORD_EDGES = ("▁", "</w>")
# Code and charts have the marks too, but not in these places.
_SURELY_PIECES = re.compile(r"\w@@ \w|\w ?￭|\w</w>|▁[^\W_]")
# Gigaword writes each digit as #, so "##th" and "##kg" are numbers there.
_NUMBER = re.compile(r" ##(?:st|nd|rd|th|s|ers?|[kmc]?[mg]|bn?|mln|[ap]m)\b")


def without_markup(lines: Sequence[str], settings: RougeSettings) -> Sequence[str]:
    """The lines without reasoning, and without the tags and pieces that the settings name."""
    lines = all_without_reasoning(lines)
    if settings.strip_special_tokens:
        lines = _without(_SPECIAL_TOKEN, lines, settings.sentence_separator)
    if settings.join_subwords:
        marks = ["@@", "￭", "##"] if _has_wordpieces(lines) else ["@@", "￭"]
        lines = [_joined(line, marks) for line in lines]
    if settings.strip_tags:
        lines = _without(_TAG, lines, settings.sentence_separator)
    return lines


def running_text(lines: Sequence[str], settings: RougeSettings) -> Sequence[str]:
    """`without_markup`, and without the mark between sentences too."""
    lines = without_markup(lines, settings)
    mark = sentence_mark(settings)
    return [line.replace(mark, " ") for line in lines] if mark else lines


def sentence_mark(settings: RougeSettings) -> str | None:
    """The sentence separator, unless it is the text's own punctuation."""
    separator = settings.sentence_separator or ""
    return separator if separator.strip().strip("".join(_SENTENCE_ENDS) + ";") else None


def has_subword_sign(text: str) -> bool:
    """A quick test that most texts fail."""
    return any(mark in text for mark in _PIECES)


def joined_pieces(line: str, mark: str) -> str:
    """The words of a line that is cut into pieces with this mark."""
    if mark in _WORD_EDGES:
        return line.replace(" ", "").replace(mark, " ").strip() if mark in line else line
    return _PIECES[mark].sub("", line)


def find_subword_mark(lines: Sequence[str]) -> str | None:
    """The mark of the subword pieces that the lines are cut into, if they are."""
    for mark, pattern in _PIECES.items():
        cut = sum(1 for line in lines if mark in line and pattern.search(line))
        if cut > _LEAST_SHARE * len(lines) and (mark != "##" or _has_wordpieces(lines)):
            return mark
    return None


def has_special_tokens(lines: Iterable[str], separator: str | None) -> bool:
    """The mark between sentences is not counted."""
    # Looking for these is many times as fast as the pattern.
    suspects = (line for line in lines if "<" in line or "[" in line or "_" in line)
    return any(_SPECIAL_TOKEN.search(line.replace(separator or " ", " ")) for line in suspects)


def any_in_pieces(files: Sequence[Sequence[str]]) -> bool:
    """Where a mark could be the text's own, joining must make a word that another file has."""
    for lines in files:
        if not (mark := has_subword_sign("\n".join(lines)) and find_subword_mark(lines)):
            continue
        if any(mark in line and _SURELY_PIECES.search(line) for line in lines):
            return True
        made = _words(lines, mark) - _words(lines)
        if any(made & _words(other, mark) for other in files if other is not lines):
            return True
    return False


def _words(lines: Sequence[str], mark: str | None = None) -> set[str]:
    whole = [joined_pieces(line, mark) for line in lines] if mark else lines
    return set(filter(str.isalpha, " ".join(whole).split()))


def _has_wordpieces(lines: Sequence[str]) -> bool:
    """Whether a fair part of the words that begin with ## could not be Gigaword's numbers."""
    text = "\n".join(lines)
    return len(_NUMBER.findall(text)) < 0.75 * len(_PIECES["##"].findall(text))


def _joined(line: str, marks: Sequence[str]) -> str:
    for word_edge in _WORD_EDGES:
        # A line in such pieces has an edge at its start or its end.
        if (line.lstrip().startswith(word_edge) or line.rstrip().endswith(word_edge)) and "<w>" not in line:
            return joined_pieces(line, word_edge)
    for mark in marks:
        line = joined_pieces(line, mark)
    return line


def _without(tag: re.Pattern[str], lines: Sequence[str], separator: str | None) -> list[str]:
    def stripped(line: str) -> str:
        parts = line.split(separator) if separator else [line]
        return (separator or "").join(" ".join(tag.sub(" ", part).split()) for part in parts)

    return [stripped(line) if tag.search(line) else line for line in lines]
