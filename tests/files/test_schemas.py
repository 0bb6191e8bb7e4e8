import dataclasses
import json
import math
import subprocess
import sys

import numpy as np
import pytest

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.details import parse_candidates
from onmt_postens.files.schemas import CandidateObject
from onmt_postens.files.weights import WeightsFile, checked_weights, read_weights
from tests.helpers import write


def test_every_field_of_a_candidate_can_be_read():
    whole_object = "fields"
    keys = {field.name for field in dataclasses.fields(Candidate)} - {whole_object}
    assert set(CandidateObject.__annotations__) == keys


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"log_prob": " -1.5", "length": "3.0", "rank": 2.0}, {"log_prob": -1.5, "length": 3, "rank": 2}),
        ({"log_prob": -math.inf, "lm_score": -2}, {"log_prob": -math.inf, "lm_score": -2.0}),
        ({"member": 7, "score": "unread"}, {"member": "7"}),
        ({"member": None, "rank": None, "length": None}, {}),
    ],
)
def test_candidates_as_exports_write_them(given, expected):
    line = json.dumps({"version": "1", "candidates": [{"text": "a", **given}]})
    assert repr(parse_candidates(line)) == repr([Candidate("a", **expected)])


@pytest.mark.parametrize(
    ("key", "value"),
    [("text", 3), ("member", []), ("log_prob", True), ("lm_score", math.nan), ("rank", -1), ("length", 2.5)],
)
def test_a_bad_value_names_its_candidate_and_key(key, value):
    with pytest.raises(InputError, match=f"candidate 2: {key}: expected .*found"):
        parse_candidates(json.dumps(["a", {"text": "b", key: value}]))


def test_a_weights_file_as_people_write_it(tmp_path):
    path = write(
        tmp_path / "w.json", ['{"version": "1", "weights": {"a": "4", "b": 1}, "options": null, "x": 0}']
    )
    assert read_weights(path) == WeightsFile({"a": 1, "b": 0.25})


def test_a_weights_file_names_its_bad_key(tmp_path):
    with pytest.raises(InputError, match=r"w\.json: method: expected"):
        read_weights(write(tmp_path / "w.json", ['{"version": 1, "weights": {"a": 1}, "method": 3}']))


def test_weights_from_numpy():
    assert checked_weights({1: np.float32(1), "b": np.int64(2)}, "weights") == {"1": 0.5, "b": 1}


@pytest.mark.parametrize("weight", [-1, True, None, "heavy", math.nan, math.inf, [1]])
def test_a_bad_weight_names_its_member(weight):
    with pytest.raises(InputError, match="weights: the weight of b: .*0 or more"):
        checked_weights({"a": 1, "b": weight}, "weights")


def test_plain_input_loads_no_slow_library(tmp_path):
    script = """
import sys
from onmt_postens.files import inputs, line_pool, tables, weights
list(line_pool.line_pool(inputs.InputFiles(sys.argv[1:])).blocks(True))
print(*{"pydantic", "charset_normalizer", "tabulate"} & set(sys.modules))
"""
    paths = [
        write(tmp_path / "a.txt", ["café"]),
        write(tmp_path / "b.jsonl", ['["東京", {"text": "a", "log_prob": -1.5}]']),
    ]
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True) == "\n"
