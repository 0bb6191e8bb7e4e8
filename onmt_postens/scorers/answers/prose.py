"""The answer in a reply that marks none. A choice or a name comes first, and a sum's result last."""

import re

from onmt_postens.scorers.answers.bare import ASIDE, CHOICE_FIRST, QUALIFIER, WORD, plain_words
from onmt_postens.scorers.answers.equality import LONGEST_ANSWER

#: Between the parts of one answer.
JOINER = r"(?:,|,? and|,? or) "
#: Several in a row are one, and one that ends in a colon is a label.
_BOLD = re.compile(rf"(?<![\w)])\*\*(?!Step |\d\. )((?:[^*\n]|\*\*{JOINER}\*\*)+)(?<![\s:])\*\*(?!:)")

_DATE = r"[A-Z][a-z]+ \d\d?, \d{4}|\d\d? [A-Z][a-z]+ \d{4}"
_FORMULA = rf"\$(?=[^$]*\d)(?! )(?:[^$]|\${JOINER}\$)+(?<! )\$(?!\d)|\\\((?=[^)]*\d).+?\\\)"
_DIGITS = r"\d{1,3}(?:(?:[, ]|\{,\}|,\\!)\d{3})+(?!\d)(?:\.\d+)?|\d*\.?\d+"
_NUMBER = (
    rf"(?<![\w^])(?:(?<!\))[-−–])?\\?[$€£]?(?:\\[dt]?frac\{{\d+\}}\{{\d+\}}|{_DIGITS})"
    rf"(?:[-/:^√]\d+|π| ?[×x] ?10\^-?\d+)*(?: (?:{QUALIFIER})\b)?"
)
_VALUE = re.compile(f"{_DATE}|{_FORMULA}|{_NUMBER}")
_CHOICE = re.compile(
    r"\b(?i:option|choice) \(?([A-J])\b|(?<!\S)\(([A-J])\)|(?:\bis|'s|choose|pick|with) ([A-HJ])(?=[.!]|$)"
    r"|\b(?:is|[Ss]o,?) (yes|no|true|false)(?=[.,]|$)"
)
_RIGHT_CHOICE = re.compile(r"(?<![\w(])\(?([A-J])[)*]* is (?:the )?(?:correct|right|best|answer)\b")
_LISTS_CHOICES = re.compile(r"(?si)\W*A[.)].*\sB[.)]")
_NAME_PART = r"(?:[A-Z][\w.'’-]*|\d+)"
_ONLY_A_NAME = re.compile(rf"{_NAME_PART}(?:,? (?:(?:of|the|and|d[aei]|v[ao]n) )*{_NAME_PART})*")
_NAME = r"([A-Z][\w'’-]+(?: (?:of |d[aei] )?[A-Z][\w'’-]+)*)"
_NAME_FIRST = re.compile(
    rf"\*\*{_NAME}\*\* (?:is|was) |[^.\n]* (?:is|was)(?: \w+ by)? (?:the )?\**{_NAME}(?![\w'’-]| \d)"
)
_GIVES_UP = re.compile(r"(?i)(?:\bI(?: can(?:no|['’])t| do ?n.t|(?:['’]| a)m not)|^sorry|^not sure|^no idea)")
_AFTERWORD = re.compile(r"(?m)^[^\w\n]*(?:Note\W*:|Let me know|Would you like).*")
_MOST_BARE_WORDS = 4


def unmarked_answer(reply: str) -> str:
    """It reads only the reply's start and end."""
    start, end = reply[:LONGEST_ANSWER].removeprefix("A: "), reply[-LONGEST_ANSWER:]
    first, _, rest = start.partition("\n")
    if not rest and _stands_alone(first) and first == reply:
        return reply
    if choices := _RIGHT_CHOICE.findall(end):
        return choices[-1]
    opening = plain_words(first)
    if _VALUE.fullmatch(opening) or (CHOICE_FIRST.match(opening) and not _LISTS_CHOICES.match(start)):
        return first
    if "=" not in reply and (name := _NAME_FIRST.match(start)):
        return name[1] or name[2]
    if not rest and _GIVES_UP.search(first) and " but " not in first:
        return ""
    for line in reversed(_AFTERWORD.sub("", end).splitlines()):
        if answer := answer_in_sentence(line):
            return answer
    return reply if len(start.split()) <= _MOST_BARE_WORDS else ""


def answer_in_sentence(line: str) -> str:
    """What is in bold comes first, unless it is only words."""
    line = ASIDE.sub("", line)
    bold = _BOLD.findall(line)
    for part in (*reversed(bold), line.replace("**", "")):
        if choice := CHOICE_FIRST.fullmatch(part.strip()) or last_match(_CHOICE, part):
            return next(filter(None, choice.groups()))
        if value := last_match(_VALUE, part):
            return _result(part if _stands_alone(part) else value[0])
    return bold[-1] if bold else ""


def _stands_alone(text: str) -> bool:
    """Whether it is a formula or a name, such as Apollo 11."""
    return not WORD.search(plain_words(text)) or bool(_ONLY_A_NAME.fullmatch(text))


def _result(formula: str) -> str:
    """The end of a chain of equalities. One alone may be the answer."""
    return plain_words(formula.rpartition("=")[2]) if formula.count("=") > 1 else formula.strip()


def last_match(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next(reversed([*pattern.finditer(text)]), None)
