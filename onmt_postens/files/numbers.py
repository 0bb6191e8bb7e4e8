"""Numbers as people save them."""

import math

_QUOTES = "\"'\u201c\u201d"


def bare(text: str) -> str:
    """A cell without the white space and the quotes around it."""
    return text.strip().strip(_QUOTES).strip()


def parse_number(text: str) -> float | None:
    """None for anything but one number with a decimal point. Infinity is a number, and NaN is not."""
    try:
        number = float(bare(text).replace("\u2212", "-"))
    except ValueError:
        return None
    # Python would read 1_5 as 15.
    return None if math.isnan(number) or "_" in text else number
