"""Takes from an answer what is said around it: "about 18 dollars a day" is 18, and "(B) Paris" is B."""

import re

from onmt_postens.scorers.answers.equality import LONGEST_ANSWER, without_fonts

#: Of prose, and not of a formula.
WORD = re.compile(r"(?<![\\\w])(?!(?:pi|sqrt|sin|cos|tan|log|ln)\b)[^\W\d_]{2,}\b(?!\()")
#: Words in brackets, a citation, a model's end token, or an emoji.
ASIDE = re.compile(r"(?<=\S) (?:\((?:[^()\n]* )?[^\W\d]{4,}(?: [^()\n]*)?\)|\[\d\])|<\|\w+\|>|[✅✔🎉]")

_LEAD_IN = re.compile(r"^(?:(?:so|thus|therefore|simply|about|approximately|option|choice),? |≈ ?)+", re.I)
_VERDICT = r"(?i:(yes|no|true|false)(?=$|[.,!:;]| [-–—]|—| (?:it|they|he|she|there)\b))"
_LETTER = r"(?:\(?([A-Ja-j])\)|\[([A-J])\]|([A-J])(?:[.:,]| [-–—](?! \d)|$))(?= |\.?$)"
#: As in "(A) and (C)", "J. K. Rowling" and "(a) + 1".
_SECOND_LETTER = r"(?: (?:and|or|&)|(?<!\))) \(?(?![AI] [a-z])[A-Z]\b| [-+*/=] | (?:and |or )?\(\w\)"
CHOICE_FIRST = re.compile(rf"{_VERDICT}|{_LETTER}(?!{_SECOND_LETTER})")

#: After a number, they change its meaning.
QUALIFIER = r"(?:hundred|thousand|[bm]illion|trillion)\w*|[ap]\.?m|[AP]M|BCE?|squared|cubed|factorial"
_NO_UNIT = rf"{QUALIFIER}|or|and|to|over|out|plus|minus|if|pi|sqrt|sin|cos|tan|log|ln|[a-cx-z]+"
_UNIT = rf" ?(?:\\?%|°|\^\{{?\\circ)|,? (?!(?:{_NO_UNIT})\b)(?:[a-z][a-z'-]|[gmsLN]\b|[A-Z]{{3}}\b)"
#: As in "2 hours and 40 minutes" and "30°, 60°".
_SECOND_NUMBER = r"\S*(?: (?:and|or|to|by|x|[^\w ]|\\[a-z]+))? [^\w ]?\d"
_AFTER_A_VALUE = re.compile(rf"(?:(?<=[\dπ}}])|(?<=\\pi))(?:{_UNIT}|(?= ?(?:≈|\\approx)))")
_GOES_ON = re.compile(rf"(?! ?(?:≈|\\approx)){_SECOND_NUMBER}")
_SUM = re.compile(r"^(?:[^a-zA-Z=]|\\(?:times|cdot|div|[dt]?frac))+= ?(?=[^a-zA-Z=]+$)")
_LATEX_SPACE = re.compile(r"\\ |~|(?<=[\d}i])(?=\\(?:text|mathrm|mbox))|\\[,;](?!\d)")


def bare_answer(answer: str) -> str:
    if len(answer) > LONGEST_ANSWER:
        return answer
    answer = _LEAD_IN.sub("", ASIDE.sub("", answer).strip().strip("*_").strip()) or answer
    plain = plain_words(answer)
    if choice := CHOICE_FIRST.match(plain):
        return next(filter(None, choice.groups()))
    unit = _AFTER_A_VALUE.search(plain)
    if unit and not WORD.search(value := plain[: unit.start()]) and not _GOES_ON.match(plain, unit.end()):
        answer = value
    return _SUM.sub("", answer)


def plain_words(text: str) -> str:
    return " ".join(without_fonts(_LATEX_SPACE.sub(" ", text)).replace("**", "").split())
