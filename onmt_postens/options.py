"""An option is declared once. Its flag, its `-config` key and its Python keyword all come from that."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from onmt_postens.errors import InputError


class Option(NamedTuple):
    help: str
    #: All the values that it takes, in any letter case.
    choices: tuple[str, ...] = ()
    #: What the help calls its value.
    metavar: str | None = None
    #: `bool` makes it a switch, which may take a value if it has a `metavar`,
    #: and `int` a count. With None, the value is checked where it is used.
    kind: type | None = None
    #: Whether Python may give a function in its place.
    takes_function: bool = False
    #: The bounds of a count.
    least: int = 1
    most: int | None = None
    #: Either makes the value a list; "many" takes several after one flag.
    repeats: Literal["one", "many"] | None = None


#: A command's options by name, under the headings of its help. The first heading may be empty.
OptionGroups = Mapping[str, Mapping[str, Option]]
#: Their values. One that was not given is missing, or None.
Given = Mapping[str, Any]

ENCODING = Option("the encoding of files that are neither UTF-8 nor UTF-16", kind=str)


def refuse_unknown(
    function: str, names: Iterable[str], known: Collection[str], remedies: Mapping[str, str] | None = None
) -> None:
    """For Python's keywords. `remedies` are for names that a user may know from elsewhere."""
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            remedy = (remedies or {}).get(name) or (f"did you mean {close[0]}?" if close else "leave it out")
            raise InputError(f"{function} has no option {name!r}; {remedy}")
