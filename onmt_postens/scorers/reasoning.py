"""The reasoning that language models write before an answer, which should neither vote nor be scored."""

import re
from collections.abc import Sequence

_OWN_NAMES = "think|thinking|seed:think"
#: XML has such elements too, so they open a block only at the start of a line.
_COMMON_NAMES = "thought|thoughts|reasoning|reflection|analysis|scratchpad"
_NAMES = f"{_OWN_NAMES}|{_COMMON_NAMES}"
# A server that drops gpt-oss's special tokens leaves the names of its channels glued to the text.
_OPENING = (
    rf"<(?:{_OWN_NAMES})>|(?:\A\s*|^)<(?:{_COMMON_NAMES})>|\[THINK\]|◁think▷|<\|begin_of_thought\|>"
    r"|<\|channel\|>analysis|\A\s*(?-i:analysis(?=(?:The|We|I|User|Need|Let)\b))"
)
_CLOSING = (
    rf"</(?:{_OWN_NAMES})>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
    r"|assistantfinal"
)
_MARK = re.compile(
    rf"(?<!`)(?:(?P<opening>{_OPENING})|(?P<common></(?:{_COMMON_NAMES})>)|{_CLOSING})",
    re.IGNORECASE | re.MULTILINE,
)
#: What such models put around the answer itself.
_WRAPPING = re.compile(r"</?answer>|<\|(?:return|end|start\|>assistant(?!\w)|\w+_of_solution)(?:\|>)?")
# Each pattern by its start, since a plain search skips through a text many times faster.
_HINTS = {
    "<": re.compile(rf"<(?i:/?(?:{_NAMES})>|\|)"),
    "[": re.compile(r"\[/?(?i:THINK)"),
    "◁": re.compile("◁"),
    "analysis": re.compile("analysis[A-Z]"),
    "assistantfinal": re.compile("assistantfinal"),
}


def all_without_reasoning(texts: Sequence[str]) -> Sequence[str]:
    """`without_reasoning` for each, or the same list if one quick search finds no mark."""
    return list(map(without_reasoning, texts)) if _may_hold_a_mark("\n".join(texts)) else texts


def without_reasoning(text: str) -> str:
    """A block may lack its opening tag, which was then in the prompt, or be cut off before it closes."""
    if not _may_hold_a_mark(text):
        return text
    kept: list[str] = []
    start, opened = 0, None
    for number, mark in enumerate(_MARK.finditer(text)):
        if mark["opening"]:
            opened = mark.start() if opened is None else opened
        elif opened is not None or (number == 0 and not mark["common"]):
            kept.append(text[start : opened or 0])
            start, opened = mark.end(), None
    # Within a sentence, a tag that never closes is only spoken of.
    is_cut_off = opened is not None and not text[start:opened].rpartition("\n")[2].strip()
    if not kept and not is_cut_off:
        return text
    kept.append(text[start : opened if is_cut_off else None])
    return _WRAPPING.sub(" ", " ".join(kept)).strip()


def _may_hold_a_mark(text: str) -> bool:
    return any(start in text and hint.search(text) for start, hint in _HINTS.items())
