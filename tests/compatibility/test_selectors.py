import json
import re
from pathlib import Path

import numpy as np
import pytest

from onmt_postens import learn, select_many
from tests.helpers import read_json_lines, write, write_systems
from tests.labelled import labelled, write_labelled

FOLDER = Path(__file__).parent / "selector_1"


@pytest.mark.parametrize("family", ["member", "consensus", "words", "ranker"])
def test_a_selector_of_version_1_scores_as_it_did(family):
    recorded = json.loads((FOLDER / "recorded.json").read_text())
    selections = select_many(
        recorded["lines"], sources=recorded["sources"], selector=FOLDER / f"{family}.json"
    )
    scores = [each.scores for each in selections]
    assert scores == pytest.approx(np.array(recorded["scores"][family]), abs=1e-4)


@pytest.mark.parametrize("name", ["references", "reasoning", "keep", "scores"])
def test_a_selector_that_7219947_wrote_chooses_as_it_did(command, tmp_path, name):
    folder = FOLDER.with_name("selector_7219947")
    recorded = json.loads((folder / "recorded.json").read_text())[name]
    flags = [*write_systems(tmp_path, **recorded["systems"]), "--selector", folder / f"{name}.json"]
    if recorded["sources"]:
        flags += ["--src", write(tmp_path / "source", recorded["sources"])]
    result = command("select", *flags, "--details", tmp_path / "details.jsonl")
    assert result.out.splitlines() == recorded["winners"]
    for line, scores in zip(read_json_lines(tmp_path / "details.jsonl"), recorded["scores"], strict=True):
        assert [each["score"] for each in line["candidates"]] == pytest.approx(scores, abs=1e-4)
    if "fused" in recorded:
        assert command("select", *flags, "--fuse").out.splitlines() == recorded["fused"]


def test_a_new_selector_spells_out_no_word_and_counts_as_one_that_did(command, tmp_path):
    """The lines are those of references.json, but for what its lexicon cannot see: case and punctuation."""
    data = write_labelled(tmp_path / "valid", labelled(60))
    flags = ["--src", data.src, "--ref", data.ref, "--output", tmp_path / "selector.json"]
    assert command("learn", *data.systems, *flags).status == 0
    learn(data.lines, data.references, sources=data.sources).save(tmp_path / "python.json")
    old = json.loads((FOLDER.with_name("selector_7219947") / "references.json").read_text())
    for name in ("selector.json", "python.json"):
        text = (tmp_path / name).read_text()
        assert not re.search("topic|meanwhil|yesterda", text)
        new = json.loads(text)
        assert new["version"] == 2
        for place, counts in old["model"]["lexicon"].items():
            assert sorted(new["model"]["lexicon"][place].values()) == sorted(counts.values())
