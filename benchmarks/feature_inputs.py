"""The inputs of benchmark_features.py, as files in a folder each."""

import csv
import gzip
import json
import random
from pathlib import Path

Lines = list[list[str]]


def _lines(*paths: Path) -> Lines:
    return list(map(list, zip(*(path.read_text().split("\n")[:-1] for path in paths), strict=True)))


def grown(lines: Lines, size: int, joint: str = " ") -> Lines:
    """With `size` texts a line: splices of its own, most with one word of another line, as samples are."""
    draw = random.Random(0)

    def words(line: list[str]) -> list[str]:
        text = draw.choice(line)
        return (text.split() if joint else list(text)) or ["-"]

    def splice(line: list[str]) -> str:
        first, second = words(line), words(line)
        cut = draw.randrange(len(first) + 1)
        spliced = first[:cut] + second[cut * len(second) // len(first) :]
        for _ in range(len(spliced) // 20 + (draw.random() < 0.7)):
            spliced[draw.randrange(len(spliced))] = draw.choice(words(draw.choice(lines)))
        return joint.join(spliced)

    return [(line + [splice(line) for _ in range(size - len(line))])[:size] for line in lines]


def inputs(data: Path) -> dict[str, Lines]:
    """Each line has its reference, and then its candidates."""

    def pool(name: str, reference: str = "ref.txt") -> Lines:
        return _lines(data / name / reference, *sorted((data / name / "systems").iterdir()))

    giga = _lines(data / "sumdata/Giga/task1_ref0.txt", *sorted(data.glob("pools/gigaword-strong/*")))
    ted = pool("rated/wmt21-ted-en-de")
    return {
        "tiny": giga[:3],
        "headlines": giga,
        "10 x headlines": giga * 10,
        "10 x as long": [
            list(map(" ".join, zip(*giga[at : at + 10], strict=True))) for at in range(0, 1950, 10)
        ],
        "summaries": [line[:9] for line in pool("pools/cnndm")],
        "Chinese": grown(_lines(data / "rated/wmt23-zh-en/src.txt"), 10, joint=""),
        "WMT22": pool("pools/wmt22-de-en", "ref.A.txt"),
        "TED x 9": [line[:10] for line in ted],
        "TED x 64": grown(ted[:40], 65),
        "TED x 256": grown(ted[:6], 257),
    }


def write_inputs(data: Path, root: Path) -> None:
    for name, lines in inputs(data).items():
        (folder := root / name).mkdir()
        references, *systems = zip(*lines, strict=True)
        names = [f"s{number:03}" for number in range(len(systems))]
        for file, texts in zip(
            ["ref", *(f"{each}.txt" for each in names)], [references, *systems], strict=True
        ):
            (folder / file).write_text("\n".join(texts) + "\n")
        candidates = [line[1:] for line in lines]
        records = [
            dict(zip(["id", *names], [key, *line], strict=True)) for key, line in enumerate(candidates)
        ]
        (folder / "lists.jsonl").write_text("".join(json.dumps(line) + "\n" for line in candidates))
        (folder / "records.json").write_text(json.dumps(records))
        with gzip.open(folder / "records.jsonl.gz", "wt") as packed:
            packed.writelines(json.dumps(record) + "\n" for record in records)
        for suffix, dialect in (("csv", "excel"), ("tsv", "excel-tab")):
            with open(folder / f"records.{suffix}", "w", newline="") as table:
                csv.writer(table, dialect).writerows([records[0], *(each.values() for each in records)])
