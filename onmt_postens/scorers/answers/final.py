"""Finds a reply's final answer with no pattern, by the ways in which language models mark one."""

import re

from onmt_postens.scorers.answers.bare import bare_answer
from onmt_postens.scorers.answers.equality import LONGEST_ANSWER
from onmt_postens.scorers.answers.json_fields import has_only_broken_objects, last_field
from onmt_postens.scorers.answers.prose import JOINER, answer_in_sentence, last_match, unmarked_answer

_JSON_KEY = re.compile(r"""["']((?:final[_ ]?)?answer)["']\s*:""", re.IGNORECASE)
_BOX_OR_BRACE = re.compile(r"(\\(?:boxed|fbox)\s*\{)|\\[{}]|[{}]")
_TAGGED = re.compile(r"<answer>((?:[^<]|<(?!/?answer>))*)</answer>")
#: On the last line, or before a lone number, since Markdown's headings begin so too.
_HASHED = re.compile(r"####[ \t]*([^\s#].{0,300}\Z|[-$]*[\d,.]*\d(?=\s*\n))")
_BETWEEN_BOXES = re.compile(rf"\}}(?:\$|\\\))?{JOINER}(?:\$|\\\()?(?:[a-z] ?= ?)?\\boxed\{{")
_SUBJECT = r"(?:answers?|(?:correct|right|best) (?:option|choice|one))(?:\*\*)?"
_IS = r"(?: to [^.:\n]{1,60}?)? (?:is|are|must be)\b(?! (?:not|(?:in)?correct|wrong|consistent|based)\b)"
#: But not in "how to get the answer:", after which the working follows.
_COLON = r"(?<!the answer)(?<!each answer)[ \t]*[:=]"
_HEADING = r"(?:final |# |\*\*)answer(?:\*\*)?(?=\r?\n)"
_STATEMENT = re.compile(
    rf"(?:{_SUBJECT}(?:{_IS}|{_COLON})|{_HEADING}|答案[是为為:：])(?:[\s:：]|\*\*(?=[\s:])|\\\[|\$\$)*",
    re.IGNORECASE,
)
_END_OF_STATEMENT = re.compile(
    r"\n|。|\\\]|\$\$|(?<!\b(?:St|Mr|Dr|Mt)|\.[A-Za-z])(?<!\b[A-Z])\.(?:\*\*)?(?:\s|$)|\.$"
    r"|[,;]? \(?(?:because|since|which)\b|[,;] (?:as|so|but)\b"
)
#: As in "Answer: She has 3 left".
_SENTENCE = re.compile(r"(?:[A-Z][a-z'’]+|that) [a-z]+ (?![A-Z])")


def final_answer(reply: str) -> str:
    """It is "" if the reply has none."""
    answer = marked_answer(reply)
    if not answer and not has_only_broken_objects(reply):  # Else it was cut off before its answer.
        answer = unmarked_answer(reply.strip())
    return bare_answer(answer)


def marked_answer(reply: str) -> str:
    """The surest mark decides, and the last of its kind."""
    if (key := last_match(_JSON_KEY, reply)) and (field := last_field(key[1], reply)):
        return _boxed(field) or _stated(field) or field
    if "<answer>" in reply and (tagged := last_match(_TAGGED, reply)):
        return _boxed(tagged[1]) or _stated(tagged[1]) or tagged[1].strip()
    if boxed := _boxed(reply):
        return boxed
    hashed = last_match(_HASHED, reply.rstrip())
    return _stated(hashed[1]) or hashed[1] if hashed else _stated(reply)


def _boxed(text: str) -> str:
    """The last box, or the last row of them."""
    if "box" not in text:
        return ""
    opened: list[int | None] = []
    boxes: list[slice] = []
    for mark in _BOX_OR_BRACE.finditer(text):
        if mark[1] or mark[0] == "{":
            opened.append(mark.end() if mark[1] else None)
        elif mark[0] == "}" and opened and (start := opened.pop()) and start < mark.start():
            if not (boxes and _BETWEEN_BOXES.fullmatch(text, boxes[-1].stop, start)):
                boxes.clear()
            boxes.append(slice(start, mark.start()))
    return ", ".join(text[box].strip() for box in boxes)


def _stated(text: str) -> str:
    if not (statement := last_match(_STATEMENT, text)):
        return ""
    rest = text[statement.end() : statement.end() + LONGEST_ANSWER]
    said = _END_OF_STATEMENT.split(rest, maxsplit=1)[0].strip()
    return (_SENTENCE.match(said) and answer_in_sentence(said)) or said
