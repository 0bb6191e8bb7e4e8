"""Records in give records out, and a suffix decides."""

import csv
import io
import json

import pytest

from tests.helpers import read, read_json_lines, write, write_systems

CODE = "if x:\n    return 1"
FIELDS = ["--id_field", "id", "--text_field", "output"]


@pytest.fixture
def files(tmp_path):
    records = {
        "a": [{"id": 1, "output": "pass", "cost": 1}, {"id": 2, "output": "y = 2", "note": "=1+1"}],
        "b": [
            {"id": 2, "output": "y = 2"},
            {"id": 1, "output": CODE, "cost": float("nan"), "use": {"in": 4}},
        ],
        "c": [{"id": 1, "output": CODE, "cost": 3}, {"id": 2, "output": "z"}],
    }
    return [write(tmp_path / f"{name}.jsonl", map(json.dumps, own)) for name, own in records.items()]


def test_the_winner_comes_whole_with_its_other_fields(command, files):
    first, second = map(json.loads, command("select", *files, *FIELDS).out.splitlines())
    assert first == {"id": 1, "output": CODE, "member": "b", "agreement": 0.5, "cost": None, "use": {"in": 4}}
    assert second == {"id": 2, "output": "y = 2", "member": "a", "agreement": 0.5, "note": "=1+1"}


def test_a_table_has_a_column_for_every_other_field(command, files, tmp_path):
    command("select", *files, *FIELDS, "--output", tmp_path / "best.csv")
    with open(tmp_path / "best.csv", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["output"], json.loads(first["use"]), first["note"]) == (CODE, {"in": 4}, "")
    assert second["note"] == "'=1+1"


def test_rows_of_a_table_come_out_as_a_table(command, tmp_path):
    rows = ["id,model,output,seconds", "7,x,fog,1", "7,z,rain,2", "7,y,rain,3"]
    result = command("select", write(tmp_path / "rows.csv", rows), *FIELDS, "--member_field", "model")
    (row,) = csv.DictReader(io.StringIO(result.out))
    assert (row["output"], row["model"], row["seconds"]) == ("rain", "y", "3")


def test_the_suffix_decides(command, files, tmp_path):
    command("select", *files, *FIELDS, "--output", tmp_path / "best.txt")
    assert read(tmp_path / "best.txt") == [CODE.replace("\n", " "), "y = 2"]
    texts = write_systems(tmp_path, x=["fog"], y=["rain, wind"], z=["rain, wind"])
    for name in ("best.csv", "best.jsonl"):
        assert command("select", *texts, "--output", tmp_path / name).err == ""
    with open(tmp_path / "best.csv", newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == ["rain, wind"]
    assert read_json_lines(tmp_path / "best.jsonl")[0]["text"] == "rain, wind"


@pytest.mark.parametrize(
    ("field", "record"),
    [
        ("output", lambda text, reason: {"output": text, "finish_reason": reason}),
        ("content.0.text", lambda text, reason: {"content": [{"text": text}], "stop_reason": reason}),
        (
            "c.0.message.text",
            lambda text, reason: {"c": [{"message": {"text": text}, "finish_reason": reason}]},
        ),
        ("c.text", lambda text, reason: {"c": [{"text": text, "finish_reason": reason}]}),
    ],
)
def test_a_record_that_was_cut_off_does_not_win(command, tmp_path, field, record):
    replies = {"a": ("take two", "length"), "b": ("take two", "max_tokens"), "c": ("one a day", None)}
    files = [write(tmp_path / f"{name}.jsonl", [json.dumps(record(*own))]) for name, own in replies.items()]
    assert command("select", *files, "--text_field", field, "--output_format", "text").out == "one a day\n"


def test_ids_stay_without_the_flag_and_selected_records_are_scored_as_texts(command, tmp_path):
    rows = [json.dumps({"id": key, "output": "rain"}) for key in (0, "q7")]
    files = [write(tmp_path / f"{name}.jsonl", rows) for name in "abc"]
    written = command("select", *files, "--text_field", "output").out
    assert [json.loads(line)["id"] for line in written.splitlines()] == [0, "q7"]
    texts = write_systems(tmp_path, x=["fog"], y=["rain falls"], z=["rain falls"])
    command("select", *texts, "--output", tmp_path / "best.jsonl")
    scored = command("score", tmp_path / "best.jsonl", "--ref", texts[1], "--json")
    assert json.loads(scored.out)[0]["rouge1"] == 100
