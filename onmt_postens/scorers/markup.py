"""What a pipeline leaves in a text: tags, sentence marks, reasoning and subword pieces."""

import re
import string
from collections import Counter
from collections.abc import Sequence

from onmt_postens.scorers.reasoning import all_without_reasoning
from onmt_postens.scorers.settings import RougeSettings

#: Markup on a smaller share of the lines is taken for the text's own, such as a quoted HTML tag.
_LEAST_SHARE = 0.02

# An unknown word stands for a word of the text, so it is no tag.
_TAG = re.compile(
    r"(?=[<\[\\|_#N¶⏎↵])(?!.(?i:unk|oov)\W)"
    r"""(?:</?[A-Za-z][\w-]{0,23}(?: [\w:-]+=(?:"[^"<>]*"|'[^'<>]*'|[\w.-]+))*(?: ?/)?>|<\|\w{1,24}\|>"""
    r"|\[(?:/?[A-Z][A-Z_\d]{0,23}|(?:\w_)?sep|cls|unused\d+)\]"
    r"|\\n|\|\|\||__[A-Za-z]{1,24}__|##[A-Z]{1,24}##|NEWLINE_CHAR|[¶⏎↵])"
)
# Any other tag may be a placeholder such as <url>, unless it stands where sentences meet.
_KNOWN_TAG = re.compile(
    r"(?i)[\W_]*(?:[npqst]|br|nl|cls|pad|[bes]os|sent\w*|\w*sep|newline\w*|unused\d+)?[\W_]*"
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
# Gigaword writes each digit as #, so "##th" and "##kg" are numbers there.
_NUMBER = re.compile(r" ##(?:st|nd|rd|th|s|ers?|[kmc]?[mg]|bn?|mln|[ap]m)\b")


def without_markup(lines: Sequence[str], settings: RougeSettings) -> Sequence[str]:
    """The lines without reasoning, and after --join_subwords and --strip_tags. The separator stays."""
    lines = all_without_reasoning(lines)
    if settings.join_subwords:
        marks = ["@@", "￭", "##"] if _has_wordpieces(lines) else ["@@", "￭"]
        lines = [_joined(line, marks) for line in lines]
    if settings.strip_tags:
        lines = [_without_tags(line, settings.sentence_separator) for line in lines]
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


def find_tags(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """The tags around sentences or lines, and the marks between sentences; the commonest first."""
    holders: Counter[str] = Counter()
    at_a_boundary: Counter[str] = Counter()  # Times at a sentence's edge, less times within one.
    between_texts = set()
    for line in filter(_TAG.search, lines):
        tags = _TAG.findall(line)
        holders.update(dict.fromkeys(tags, 1))
        texts = [text.strip() for text in _TAG.split(line)]
        filled = [place for place, text in enumerate(texts) if text]
        for place, tag in enumerate(tags):
            is_between = bool(filled) and filled[0] <= place < filled[-1]
            if is_between:
                between_texts.add(tag)
            within = is_between and texts[place] and not texts[place].endswith(_SENTENCE_ENDS)
            at_a_boundary[tag] += -1 if within else 1

    def is_paired(tag: str) -> bool:
        name = tag[1:].removeprefix("/")
        return tag[0] + name in holders and f"{tag[0]}/{name}" in holders

    found = [
        tag
        for tag, count in holders.most_common()
        if count > _LEAST_SHARE * len(lines)
        and (_KNOWN_TAG.fullmatch(tag) or is_paired(tag) or at_a_boundary[tag] > 0)
    ]
    marks = [tag for tag in found if tag in between_texts and not is_paired(tag)]
    return [tag for tag in found if tag not in marks], marks


def _has_wordpieces(lines: Sequence[str]) -> bool:
    """Whether a fair part of the words that begin with ## could not be Gigaword's numbers."""
    text = "\n".join(lines)
    return len(_NUMBER.findall(text)) < 0.75 * len(_PIECES["##"].findall(text))


def _joined(line: str, marks: Sequence[str]) -> str:
    for word_edge in _WORD_EDGES:
        if word_edge in line and "<w>" not in line:
            return joined_pieces(line, word_edge)
    for mark in marks:
        line = joined_pieces(line, mark)
    return line


def _without_tags(line: str, separator: str | None) -> str:
    parts = line.split(separator) if separator else [line]
    return (separator or "").join(" ".join(_TAG.sub(" ", part).split()) for part in parts)
