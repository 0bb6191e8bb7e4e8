"""The reasoning that language models write before an answer, which should neither vote nor be scored."""

import re

_NAMES = "think|thinking|thought|thoughts|reasoning|reflection|analysis|scratchpad|seed:think"
_OPENING = rf"<(?:{_NAMES})>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis"
_CLOSING = rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
# The first character alone lets a search skip most of a text.
_MARK = re.compile(rf"(?=[<\[◁])(?:(?P<opening>{_OPENING})|{_CLOSING})", re.IGNORECASE)


def reasoning_mark(text: str) -> str | None:
    """The first tag of a block of reasoning, if the text has one."""
    mark = _MARK.search(text)
    return mark[0] if mark else None


def without_reasoning(text: str) -> str:
    """A block may lack its opening tag, which was then in the prompt, or be cut off before it closes."""
    kept: list[str] = []
    start: int | None = 0
    for number, mark in enumerate(_MARK.finditer(text)):
        if mark["opening"]:
            if start is not None:
                kept.append(text[start : mark.start()])
            start = None
        elif start is None or number == 0:
            start = mark.end()
    if start is not None:
        kept.append(text[start:])
    return " ".join(kept).strip()
