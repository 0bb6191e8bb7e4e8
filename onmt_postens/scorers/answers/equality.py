"""When two spellings are one answer. It does no algebra, which added nothing to a vote."""

import functools
import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction

from onmt_postens.files.words import fold

#: Longer answers are compared as text, so that the work stays linear in a reply's length.
LONGEST_ANSWER = 1000

#: Markdown, quotes and dollars around an answer.
_WRAPPING = ' *`"“”«»$'
_GROUP = r"\{((?:[^{}]|\{[^{}]*\})*)\}"
_ARGUMENT = rf" ?(?:{_GROUP}|(\w))"
_FONT = re.compile(rf"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|boxed|fbox|operatorname) ?{_GROUP}")
_LAYOUT = re.compile(r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|q?quad)(?![a-z])|\\[!,;:$()\[\]]|\$")
_SIGNS = {"{,}": ",", "\\ ": " ", "~": " ", "\\%": "%", "\\{": "⦃", "\\}": "⦄", "−": "-", "⁄": "/"}
_SIGNS |= {"\\cdot": "*", "\\times": "*", "×": "*", "·": "*", "\\pi": "π", "\\infty": "∞", "\\sqrt": "√"}
_SIGNS |= {"sqrt": "√", "^{\\circ}": "°", "^\\circ": "°", "²": "^2", "³": "^3"}
_SIGNS |= {"–": "-", "\\pm": "±", "\\cup": "∪", "\\leq": "\\le", "≤": "\\le", "\\geq": "\\ge", "≥": "\\ge"}
_SIGNS |= {"bmatrix": "pmatrix", ", and ": ", ", " and ": ", "}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_FRACTION = re.compile(rf"\\[dtc]?frac{_ARGUMENT}{_ARGUMENT}")
#: Brackets that group nothing, as in 2^{3} and √(2). Before a digit, they would join two numbers.
_IDLE_BRACKETS = re.compile(r"(?:^|(?<=[√^/ ]))\((-?(?:[\d.]+|[a-zπ]))\)(?![\d^])")
_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)")
#: Only a pair, since one alone is a prime or an apostrophe.
_QUOTED = re.compile(r"^['‘](.+?)\.?['’]$")
#: A name before the answer, as in "f(x) = 2x", or an article.
_NAMED = re.compile(r"(?:\\?[^\W\d]\w*(?:\(\w\))? ?(?:=|\\in\b) ?|the )([^=]+)")
_FACTORIAL = re.compile(r"(?:[\d)]|\b[a-z])!+$")
# A comma counts only between groups of three digits, since "1,5" may be a fraction or a list.
_DECIMAL = r"(?:(?:[1-9]\d{0,2}(?:[, ]\d{3})+|\d+)(?:\.\d+)?|\.\d+)"
_NUMBER = re.compile(
    rf"(?P<sign>[+-]?) ?(?:(?P<whole>\d+) (?=\d+ ?/))?(?P<over>{_DECIMAL})"
    rf"(?:(?:e| ?\* ?10\^)(?P<power>[+-]?\d{{1,3}}))?(?: ?/ ?(?P<under>{_DECIMAL}))?"
)
_LIST_SIGN = re.compile(r"(^[(\[⦃]|[)\]⦄]$|,)")


def text_key(text: str) -> str:
    """Equal for equal texts, white space and Unicode normal form aside."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def loose_key(text: str) -> str:
    """The same without case, final punctuation, quotes and emphasis."""
    spelling = " ".join(fold(text).split())
    bare = spelling.lstrip(_WRAPPING).rstrip(_WRAPPING + ".,。") or spelling
    if bare.endswith(("!", "！")) and not _FACTORIAL.search(bare):
        return bare.rstrip("!！" + _WRAPPING) or bare
    return bare


def answer_key(answer: str) -> Hashable:
    r"""Equal for two spellings of one answer, such as `\text{D}` and `(D)`, or `\dfrac{1}{2}` and `0.5`."""
    return loose_key(answer) if len(answer) > LONGEST_ANSWER else _short_key(answer)


@functools.lru_cache(maxsize=1 << 14)
def _short_key(answer: str) -> Hashable:
    plain = _without_notation(answer) or loose_key(answer)
    if named := _NAMED.fullmatch(plain):
        plain = named[1]
    if "," not in plain or _NUMBER.fullmatch(plain):
        return _value(plain)
    return tuple(_value(part.strip()) for part in _LIST_SIGN.split(plain))


def without_fonts(answer: str) -> str:
    """Without LaTeX's fonts, boxes, spacing and delimiters."""
    while (plainer := _FONT.sub(r"\1", answer)) != answer:
        answer = plainer
    return _LAYOUT.sub("", answer)


def _without_notation(answer: str) -> str:
    plain = _SIGN.sub(lambda sign: _SIGNS[sign[0]], without_fonts(answer))
    plain = _VULGAR_FRACTION.sub(
        lambda sign: f" {Fraction(unicodedata.numeric(sign[0])).limit_denominator(10)}", plain
    )
    while (plainer := _FRACTION.sub(_slashed, plain)) != plain:
        plain = plainer
    plain = loose_key(plain).replace("{", "(").replace("}", ")").strip()
    return _IDLE_BRACKETS.sub(r"\1", _QUOTED.sub(r"\1", plain))


def _slashed(fraction: re.Match[str]) -> str:
    """After a space, since 1 1/2 is not 11/2."""
    over, under = (fraction[1] or fraction[2] or ""), (fraction[3] or fraction[4] or "")
    return f" {f'({over})' if re.search('.[-+/]', over) else over}/({under}) "


def _value(plain: str) -> Hashable:
    if (number := _NUMBER.fullmatch(plain)) and (under := _exact(number["under"] or "1")):
        size = _exact(number["over"]) * Fraction(10) ** int(number["power"] or 0) / under
        return (size + int(number["whole"] or 0)) * (-1 if number["sign"] == "-" else 1)
    # A product's sign is optional, but for one before a number.
    return re.sub(r"\*(?=[a-z√π(])", "", _IDLE_SPACE.sub("", plain))


def _exact(decimal: str) -> Fraction:
    return Fraction(Decimal(re.sub("[, ]", "", decimal)))
