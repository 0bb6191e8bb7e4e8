"""Shows control characters in a user's text, so that a terminal does not obey them."""

import io
import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with each control character spelled as Python would."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class TerminalText(io.TextIOWrapper):
    """Writes all but tabs and line ends through `printable`."""

    def write(self, text: str) -> int:
        super().write(re.sub(r"(?:[^\t\r\n]|\r(?!\n))+", lambda run: printable(run[0]), text))
        return len(text)
