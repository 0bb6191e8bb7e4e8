"""One pool gives one result, whichever way it comes in."""

import csv
import json
import random

import pandas as pd
import pytest

from onmt_postens import select_many
from tests.helpers import read_json_lines, request, write_systems
from tests.servers import serving

#: What readers have taken for separators, quoting, scores, ids or titles.
WORDS = [
    *"police arrest man rain roads café 東京 1890 -0.5 3,5 id text |||".split(),
    "a,b",
    "x;y",
    '"no"',
    "it's",
]


def random_pool(seed):
    generator = random.Random(seed)
    names = ["gpt", "llama", "mistral", "system_a", "t5"][: generator.randint(3, 5)]

    def text():
        return " ".join([generator.choice(WORDS[:5]), *generator.choices(WORDS, k=generator.randint(1, 5))])

    return pd.DataFrame([[text() for _ in names] for _ in range(generator.randint(1, 60))], columns=names)


def saved_forms(pool, folder):
    """The arguments of `select` for each way to save it."""
    yield write_systems(folder, **pool.to_dict("list"))
    for name, separator in (("p.tsv", "\t"), ("p.csv", ","), ("semicolons.csv", ";")):
        pool.to_csv(folder / name, sep=separator, index=False)
        yield [folder / name]
    pool.to_csv(folder / "indexed.csv", quoting=csv.QUOTE_ALL)
    yield [folder / "indexed.csv"]
    (folder / "lists.jsonl").write_text("".join(json.dumps(row) + "\n" for row in pool.to_numpy().tolist()))
    yield [folder / "lists.jsonl"]
    pool.to_json(folder / "p.json", orient="records", indent=2)
    yield [folder / "p.json"]
    for place, name in enumerate(pool):
        records = pd.DataFrame({"id": pool.index, "text": pool[name]})
        records = records.sample(frac=1, random_state=place) if place else records
        records.to_json(folder / f"{name}.jsonl", orient="records", lines=True)
    yield [folder / f"{name}.jsonl" for name in pool]


@pytest.fixture(scope="module")
def url():
    with serving() as server:
        yield server.url


@pytest.mark.parametrize("seed", range(12))
def test_every_way_in_gives_the_same_winners(command, url, tmp_path, seed):
    pool = random_pool(seed)
    lines = pool.to_numpy().tolist()
    expected = [each.text for each in select_many(lines)]
    assert [each.text for each in select_many(pool)] == expected
    assert [each["text"] for each in request(f"{url}/select", {"lines": lines})[1]] == expected
    for files in saved_forms(pool, tmp_path):
        result = command("select", *files, "--output_format", "text", "--details", tmp_path / "details")
        assert result.out.splitlines() == expected, (files, result.err)
        details = read_json_lines(tmp_path / "details")
        assert [[each["text"] for each in line["candidates"]] for line in details] == lines
