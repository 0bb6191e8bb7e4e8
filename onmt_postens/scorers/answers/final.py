"""Finds a reply's final answer with no pattern, by the ways in which language models mark one."""

import re
from collections.abc import Iterable

from onmt_postens.scorers.answers.equality import LONGEST_ANSWER, without_fonts
from onmt_postens.scorers.answers.json_fields import has_only_broken_objects, last_field

_JSON_KEY = re.compile(r"""["']((?:final[_ ]?)?answer)["']\s*:""", re.IGNORECASE)
_BOX_OR_BRACE = re.compile(r"(\\(?:boxed|fbox)\s*\{)|\\[{}]|[{}]")
_TAGGED = re.compile(r"<answer>((?:[^<]|<(?!/?answer>))*)</answer>")
#: Only on the last line, since Markdown's headings begin so too.
_HASHED = re.compile(r"####[ \t]*([^\s#].*)")
_STATEMENT = re.compile(
    r"answer(?:\*\*)?(?:(?: to [^.:\n]{1,60}?)? (?:is|would be|will be|should be|must be)\b(?! not\b)"
    r"|[ \t]*[:=]|(?<=final answer)(?:\*\*)?(?=\r?\n))"
    r"(?:[\s:]|\*\*(?=[\s:])|\\\[|\$\$|(?:approximately|about|therefore|thus|simply|option|choice)\b,?)*"
    r"|答案[是为為:：]+\s*",
    re.IGNORECASE,
)
_END_OF_STATEMENT = re.compile(
    r"\n|。|\\\]|\$\$|(?<!\b(?:St|Mr|Dr|Mt)|\.[A-Za-z])\.(?:\*\*)?(?:\s|$)"
    r"|[,;]? \(?(?:because|since|which)\b|[,;] (?:as|so|but)\b"
)

_SIGNED = r"(?:(?<![\w)])[-−])?\\?[$€£]?"
_DIGITS = r"(?:\d{1,3}(?:(?:,|\{,\}|,\\!)\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+"
_QUANTITY = rf"{_SIGNED}(?:\\[dt]?frac\{{\d+\}}\{{\d+\}}|(?:{_DIGITS})(?:/\d+|:\d\d)?)"
#: Words that change a number's meaning, and so are no unit.
_NO_UNIT = r"hundred|thousand|[bm]illion|trillion|[ap]\.?m|pi|sqrt|or|and|to|over|plus|minus|times \d"
_UNIT = rf" ?(?:\\?%|°[CF]?|\^\{{?\\circ\}}?)|\\? +(?!(?:{_NO_UNIT})\b)[a-z]{{2}}[a-z /]*(?:\^\d|[²³])?"
_WITH_A_UNIT = re.compile(rf"({_QUANTITY})(?:{_UNIT})\.?")
_WITH_A_LATEX_UNIT = re.compile(r"(?<=\d)(?=\\(?:text|mathrm|mbox))")
#: As in "(B) Paris", unless other letters follow.
_LETTER_FIRST = re.compile(r"(?:[Oo]ption |[Cc]hoice )?(?:\(([A-Ja-j])\)|([A-J])[.:)])(?=\s+[\w\"$]|$)")
_OTHER_LETTER = re.compile(r"(?:^|\s)\(?[A-J]\)")
_CHOICE = re.compile(r"\b(?i:option|choice) \(?([A-J])\b|(?<!\S)\(([A-J])\)")
_RIGHT_CHOICE = re.compile(r"(?<![\w(])\(?([A-J])\)? is (?:the )?(?:correct|right|best)\b")
_VERDICT = re.compile(r"(yes|no|true|false)[.,!:]", re.IGNORECASE)
_NUMBER_OR_LETTER = re.compile(
    rf"((?<![\w^]){_QUANTITY}(?: (?:thousand|[bm]illion|trillion))?)"
    r"|(?:^|\b(?:is|choose|pick|select|with) )([A-HJ])(?=[.!)]|$)",
    re.MULTILINE,
)
#: A word, a second line or a sum with its result. Without any, a reply is its own answer.
_PROSE = re.compile(r"(?<![\\\w])(?!pi\b|sqrt)[^\W\d]{2,}\b(?!\()|\n|^[^a-zA-Z=]*=")
_GIVES_UP = re.compile(r"i[ '’]|sorry|not sure|no idea", re.IGNORECASE)
_MOST_BARE_WORDS = 4


def final_answer(reply: str) -> str:
    """It is "" if the reply has none."""
    return bare_answer(marked_answer(reply) or _unmarked(reply.replace("**", "").strip()))


def marked_answer(reply: str) -> str:
    """The surest mark decides, and the last of its kind."""
    if (key := _last(_JSON_KEY.finditer(reply))) and (field := last_field(key[1], reply)):
        return _boxed(field) or _stated(field) or field
    if "<answer>" in reply and (tagged := _last(_TAGGED.finditer(reply))):
        return _boxed(tagged[1]) or _stated(tagged[1]) or tagged[1].strip()
    if boxed := _boxed(reply):
        return boxed
    hashed = _HASHED.search(reply.rstrip().rpartition("\n")[2])
    return _stated(hashed[1]) or hashed[1] if hashed else _stated(reply)


def bare_answer(answer: str) -> str:
    """A number without its unit, and a choice's letter without its text."""
    if len(answer) > LONGEST_ANSWER:
        return answer
    plain = " ".join(without_fonts(_WITH_A_LATEX_UNIT.sub(" ", answer)).replace("**", "").split())
    if quantity := _WITH_A_UNIT.fullmatch(plain):
        return quantity[1]
    if (choice := _LETTER_FIRST.match(plain)) and not _OTHER_LETTER.search(plain, choice.end()):
        return choice[1] or choice[2]
    return answer.strip().strip("*").strip() or answer


def _boxed(text: str) -> str:
    if "box" not in text:
        return ""
    opened: list[int | None] = []
    answer = slice(0)
    for mark in _BOX_OR_BRACE.finditer(text):
        if mark[1] or mark[0] == "{":
            opened.append(mark.end() if mark[1] else None)
        elif mark[0] == "}" and opened and (start := opened.pop()) and start < mark.start():
            answer = slice(start, mark.start())
    return text[answer].strip()


def _stated(text: str) -> str:
    if not (statement := _last(_STATEMENT.finditer(text))):
        return ""
    rest = text[statement.end() : statement.end() + LONGEST_ANSWER]
    return _END_OF_STATEMENT.split(rest, maxsplit=1)[0].strip()


def _unmarked(reply: str) -> str:
    if has_only_broken_objects(reply):  # It was cut off before its answer.
        return ""
    if not _PROSE.search(reply):
        return reply
    found = _last(_RIGHT_CHOICE.finditer(reply)) or _VERDICT.match(reply)
    if not found and not _OTHER_LETTER.search(reply, 3):
        found = _LETTER_FIRST.match(reply)
    if found := found or _last(_CHOICE.finditer(reply)) or _last(_NUMBER_OR_LETTER.finditer(reply)):
        return next(filter(None, found.groups()))
    is_bare = len(reply.split(maxsplit=_MOST_BARE_WORDS)) <= _MOST_BARE_WORDS and not _GIVES_UP.match(reply)
    return reply if is_bare else ""


def _last(matches: Iterable[re.Match[str]]) -> re.Match[str] | None:
    return next(reversed([*matches]), None)
