"""An option is declared once. Its flag, its `-config` key and its Python keyword all come from that."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple


class Option(NamedTuple):
    help: str
    #: All the values that it takes, in any letter case.
    choices: tuple[str, ...] = ()
    #: What the help calls its value.
    metavar: str | None = None
    #: `bool` makes it a switch, and `int` a count. With None, the value is checked where it is used.
    kind: type | None = None
    #: The bounds of a count.
    least: int = 1
    most: int | None = None
    #: "never" refuses a second flag. The others make the value a list; "many" takes several after one flag.
    repeats: Literal["never", "one", "many"] | None = None


#: A command's options by name, under the headings of its help. The first heading may be empty.
OptionGroups = Mapping[str, Mapping[str, Option]]
#: Their values. One that was not given is missing, or None.
Given = Mapping[str, Any]
