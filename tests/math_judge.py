"""math-verify's verdicts on the replies of `answers/math-l5`, found by none of the package's code."""

import functools
import gzip
import json
import re

import numpy as np

_FIELD = re.compile(r'"answer"\s*:\s*(?:"(.*?)"\s*[,}\n]|([-\d.]+))')


def read_records(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def judged_replies(shared):
    """By model, its replies; the right answers; and [problems, models], whether each reply is right."""
    folder = shared / "data" / "answers"
    right = [record["answer"] for record in read_records(folder / "math-l5-gold.jsonl.gz")]
    replies = {
        path.name.removesuffix(".jsonl.gz"): [record["output"][0] for record in read_records(path)]
        for path in sorted((folder / "math-l5").iterdir())
    }
    verdicts = [list(map(_is_right, right, map(_final_part, own))) for own in replies.values()]
    return replies, right, np.array(verdicts).T


def _final_part(reply):
    """math-verify does not read JSON."""
    if not (fields := _FIELD.findall(reply)):
        return reply
    latex = re.sub(r"\\[()]|^\$|\$$", "", "".join(fields[-1]).replace("\\\\", "\\"))
    return f"\\boxed{{{latex}}}"


@functools.cache
def _is_right(answer, reply):
    from math_verify import parse, verify

    # Its time limits need the main thread, which pytest's workers may not give it.
    expected, found = (parse(text, parsing_timeout=None) for text in (f"${answer}$", reply))
    return bool(verify(expected, found, timeout_seconds=None))
