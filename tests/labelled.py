"""Synthetic outputs with sources and references, in which consensus is not the best guide."""

import random
from types import SimpleNamespace

from onmt_postens import Candidate
from tests.helpers import write, write_systems

#: Without digits, since fusion is careful with numbers.
TOPICS = [f"topic{first}{second}k" for first in "bcdfghjklmnprtvwz" for second in "bcdfghjklmnprtvwz"]
#: Every member likes these, and no reference has one.
FILLERS = "reportedly officials meanwhile sources yesterday".split()
MEMBERS = ("ann", "bob", "cy", "dee")


def labelled(count, seed=0, pool_size=1):
    """A reference is the first five topics of its source. Members lose some, and add fillers and others."""
    generator = random.Random(seed)
    lines, sources, references = [], [], []
    for _ in range(count):
        topics, fillers = generator.sample(TOPICS, 9), generator.sample(FILLERS, 3)

        def text(topics=topics, fillers=fillers):
            kept = [
                word for place, word in enumerate(topics) if generator.random() < (0.7 if place < 5 else 0.4)
            ]
            return " ".join([*kept, *(word for word in fillers if generator.random() < 0.6)] or topics[:1])

        lines.append([Candidate(text(), name, rank=rank) for name in MEMBERS for rank in range(pool_size)])
        sources.append(" ".join([*topics, *fillers]))
        references.append(" ".join(topics[:5]))
    return SimpleNamespace(lines=lines, sources=sources, references=references)


def by_member(lines, value):
    return {
        name: [
            value(each, number) for number, line in enumerate(lines) for each in line if each.member == name
        ]
        for name in MEMBERS
    }


def write_labelled(folder, data):
    """Adds the paths `systems`, `src` and `ref` to `data`."""
    folder.mkdir(exist_ok=True)
    data.systems = write_systems(folder, **by_member(data.lines, lambda each, _: each.text))
    data.src, data.ref = write(folder / "input", data.sources), write(folder / "reference", data.references)
    return data


def write_scores(folder, lines, score):
    """`score(candidate, line number)` for each, as a folder of scores."""
    folder.mkdir()
    write_systems(folder, **by_member(lines, score))
    return folder
