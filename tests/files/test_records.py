"""Records through the commands, against the same texts as aligned lines."""

import csv
import io
import json
import random
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_postens import select_many
from onmt_postens.files.records.fields import RecordFields
from onmt_postens.files.records.record_file import RecordFile
from onmt_postens.files.records.writing import RecordWriter
from tests.helpers import PROJECT, assert_refused, random_lines, read, read_json_lines, write, write_systems

FLAGS = ["--id_field", "id", "--text_field", "output"]
IDS = [f"q{number}" for number in range(40)]
REFERENCES = random_lines(40, seed=9)


def noisy(seed):
    generator = random.Random(seed)
    return [
        " ".join(word if generator.random() < 0.7 else f"x{generator.randrange(9)}" for word in line.split())
        for line in REFERENCES
    ]


SYSTEMS = {"gpt": noisy(1), "llama": noisy(2), "mistral": noisy(3)}
WINNERS = select_many(list(zip(*SYSTEMS.values(), strict=True)))
BEST = [winner.text for winner in WINNERS]


def shuffled(rows, seed=0):
    return random.Random(seed).sample(rows, len(rows))


def records(texts, ids=IDS, name="output"):
    return [{"id": key, name: text} for key, text in zip(ids, texts, strict=True)]


def table_text(rows, **dialect):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue()


def saved(path, rows):
    text = {
        ".json": lambda: json.dumps(rows, indent=2),
        ".jsonl": lambda: "".join(json.dumps(row) + "\n" for row in rows),
        ".csv": lambda: table_text(rows),
        ".tsv": lambda: table_text(rows, delimiter="\t"),
    }[path.suffix]()
    path.write_bytes(text.encode())
    return path


def table_rows(path, **dialect):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **dialect))


@pytest.fixture
def files(tmp_path):
    """A file a system, each in another format, and all but the first shuffled."""
    return [
        saved(tmp_path / "gpt.json", records(SYSTEMS["gpt"])),
        saved(tmp_path / "llama.jsonl", shuffled(records(SYSTEMS["llama"]), 1)),
        saved(tmp_path / "mistral.csv", shuffled(records(SYSTEMS["mistral"]), 2)),
    ]


@pytest.fixture
def gold(tmp_path):
    return saved(tmp_path / "gold.csv", shuffled(records(REFERENCES, name="answer"), 3))


@pytest.fixture
def aligned(tmp_path):
    (tmp_path / "text").mkdir()
    return [*write_systems(tmp_path / "text", **SYSTEMS), "--ref", write(tmp_path / "ref.txt", REFERENCES)]


def wide_rows(**more):
    columns = {"id": IDS, **SYSTEMS, **more}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def long_rows():
    return [{**row, "model": name} for name, texts in SYSTEMS.items() for row in records(texts)]


@pytest.fixture
def winners(command):
    """The texts that `select` keeps."""

    def call(*arguments):
        result = command("select", *arguments, "--output_format", "text")
        assert result.status == 0, result.err
        return result.out.splitlines()

    return call


def by_id(result, name="output"):
    assert result.status == 0, result.err
    return {row["id"]: row[name] for row in map(json.loads, result.out.split("\n")[:-1])}


def test_files_join_by_id_and_come_back_as_records(command, winners, files, tmp_path):
    details = tmp_path / "details.jsonl"
    result = command("select", *files, *FLAGS, "--output", tmp_path / "best.jsonl", "--details", details)
    assert (result.status, result.err) == (0, "")
    names = list(SYSTEMS)
    expected = [
        {"id": key, "output": won.text, "member": names[won.index], "agreement": round(won.agreement, 6)}
        for key, won in zip(IDS, WINNERS, strict=True)
    ]
    assert read_json_lines(tmp_path / "best.jsonl") == expected
    assert [line["id"] for line in read_json_lines(details)] == IDS
    assert json.loads(command("select", *files, *FLAGS, "--output_format", "json").out) == expected
    assert winners(*files, *FLAGS) == BEST
    assert winners(details) == BEST


def test_the_output_follows_the_first_file(command, files):
    found = by_id(command("select", *files[::-1], *FLAGS, "--output_format", "jsonl"))
    assert list(found) == shuffled(IDS, 2)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl"])
def test_a_column_or_a_row_for_each_system(command, winners, tmp_path, suffix):
    wide = saved(tmp_path / f"wide{suffix}", wide_rows())
    assert winners(wide, "--id_field", "id") == BEST
    assert winners(wide, "--text_field", "gpt,llama", "--text_field", "mistral") == BEST
    in_order = saved(tmp_path / f"long{suffix}", long_rows())
    assert winners(in_order, *FLAGS) == BEST
    mixed = saved(tmp_path / f"mixed{suffix}", shuffled(long_rows()))
    found = by_id(command("select", mixed, *FLAGS, "--member_field", "model", "--output_format", "jsonl"))
    assert found == dict(zip(IDS, BEST, strict=True))


def test_a_reference_never_votes_unasked(command, tmp_path):
    table = saved(tmp_path / "table.csv", wide_rows(reference=REFERENCES))
    assert_refused(command("select", table, "--id_field", "id"), "'reference'", "--text_field")
    flags = ["--id_field", "id", "--text_field", "gpt,llama"]
    assert_refused(command("compare", table, *flags, "--ref", table), "--ref_field", "reference")


def test_compare_and_score_give_the_figures_of_aligned_lines(command, files, gold, aligned, tmp_path):
    expected = command("compare", *aligned, "--format", "tsv").out
    assert "PostCosB" in expected
    table = saved(tmp_path / "table.csv", wide_rows(reference=REFERENCES))
    long = [{**row, "reference": REFERENCES[IDS.index(row["id"])]} for row in long_rows()]
    rows = saved(tmp_path / "rows.jsonl", long)
    for arguments in (
        [*files, *FLAGS, "--ref", gold],
        [table, "--id_field", "id", "--ref", table, "--ref_field", "reference"],
        [rows, *FLAGS, "--member_field", "model", "--ref", rows, "--ref_field", "reference"],
    ):
        assert command("compare", *arguments, "--format", "tsv").out == expected
        scores, plain = (json.loads(command("score", *each, "--json").out) for each in (arguments, aligned))
        assert [each["rouge2"] for each in scores] == [each["rouge2"] for each in plain]


@pytest.mark.parametrize("name", ["tune", "learn"])
def test_fitting_saves_the_file_of_aligned_lines(command, files, gold, aligned, tmp_path, name):
    command(name, *aligned, "--output", tmp_path / "plain.out")
    result = command(name, *files, *FLAGS, "--ref", gold, "--output", tmp_path / "joined.out")
    assert result.status == 0, result.err
    assert (tmp_path / "joined.out").read_bytes() == (tmp_path / "plain.out").read_bytes()


def test_several_references_in_a_list_or_in_columns(command, files, aligned, tmp_path):
    second = noisy(7)
    expected = json.loads(command("score", *aligned, write(tmp_path / "second.txt", second), "--json").out)
    rows = [
        {"id": key, "a": a, "b": b, "all": [a, b]} for key, a, b in zip(IDS, REFERENCES, second, strict=True)
    ]
    gold = saved(tmp_path / "gold.jsonl", shuffled(rows))
    for names in ("a,b", "all"):
        found = json.loads(
            command("score", *files, *FLAGS, "--ref", gold, "--ref_field", names, "--json").out
        )
        assert [each["rouge1"] for each in found] == [each["rouge1"] for each in expected]


def test_sources_reach_a_kernel_by_their_ids(winners, files, tmp_path):
    kernel = tmp_path / "kernel.py"
    kernel.write_text(
        "def same(lines, sources):\n  return [[t == s for t in ts] for ts, s in zip(lines, sources)]\n"
    )
    rows = records(SYSTEMS["mistral"], name="question") + [{"id": "unused", "question": "more"}]
    sources = saved(tmp_path / "sources.json", shuffled(rows))
    assert winners(*files, *FLAGS, "--src", sources, "--utility", f"{kernel}:same") == SYSTEMS["mistral"]


def batch_rows(*columns):
    def body(texts):
        return {"choices": [{"index": at, "message": {"content": text}} for at, text in enumerate(texts)]}

    return [
        {"id": f"batch_req_{key}", "custom_id": key, "response": {"body": body(texts)}, "error": None}
        for key, *texts in zip(IDS, *columns, strict=True)
    ]


@pytest.mark.parametrize("choices", ["choices", "choices[]", "choices[*]", "choices.*"])
def test_every_choice_of_a_batch_result(command, winners, tmp_path, choices):
    batch = saved(tmp_path / "batch.jsonl", batch_rows(*SYSTEMS.values()))
    flags = ["--id_field", "custom_id", "--text_field"]
    assert winners(batch, *flags, f"response.body.{choices}.message.content") == BEST
    assert winners(batch, *flags, "response.body.choices[1].message.content") == SYSTEMS["llama"]
    assert_refused(command("select", batch, *flags, "content"), "response.body.choices.0.message.content")
    assert_refused(command("select", batch, *flags, "response.body"), "record 1", "an object")


@pytest.mark.parametrize("fault", ["absent", "null", "repeated"])
@pytest.mark.parametrize("faulty", [0, 1])
def test_a_missing_or_repeated_id_is_named_or_left_to_the_others(command, files, tmp_path, fault, faulty):
    name = list(SYSTEMS)[faulty]
    rows = records(SYSTEMS[name])
    rows[7:8] = {
        "absent": [],
        "null": [{"id": "q7", "output": None}],
        "repeated": [rows[7], {"id": "q7", "output": "x"}],
    }[fault]
    saved(files[faulty], rows)
    output = write(tmp_path / "best.txt", ["earlier"])
    assert_refused(command("select", *files, *FLAGS, "--output", output), "'q7'", name, "--allow_missing")
    assert read(output) == ["earlier"]
    result = command("select", *files, *FLAGS, "--allow_missing", "--output_format", "jsonl")
    (others,) = select_many([[texts[7] for own, texts in SYSTEMS.items() if own != name]])
    assert by_id(result) == {**dict(zip(IDS, BEST, strict=True)), "q7": others.text}
    assert result.err.count("'q7'") == 1


def test_samples_are_records_with_one_id(command, tmp_path):
    first = saved(tmp_path / "a.jsonl", records(SYSTEMS["gpt"]) + records(SYSTEMS["llama"]))
    second = saved(tmp_path / "b.jsonl", records(SYSTEMS["mistral"]))
    assert_refused(command("select", first, second, *FLAGS), "repeats", "--n_best")
    command("select", first, second, *FLAGS, "--n_best", 2, "--details", tmp_path / "details")
    found = [[each["text"] for each in line["candidates"]] for line in read_json_lines(tmp_path / "details")]
    assert found == list(map(list, zip(*SYSTEMS.values(), strict=True)))
    assert_refused(command("score", first, *FLAGS, "--ref", second), "repeats the id 'q0'")


def test_only_some_ids_have_references(command, files, tmp_path):
    few = saved(tmp_path / "few.csv", records(REFERENCES, name="answer")[5:30])
    assert_refused(command("score", *files, *FLAGS, "--ref", few), "no reference for the id 'q0'")
    result = command("score", files[1], *FLAGS, "--ref", few, "--allow_missing", "--json")
    plain = [
        write(tmp_path / name, lines[5:30]) for name, lines in (("o", SYSTEMS["llama"]), ("r", REFERENCES))
    ]
    (expected,) = json.loads(command("score", plain[0], "--ref", plain[1], "--json").out)
    assert json.loads(result.out)[0]["rouge1"] == pytest.approx(expected["rouge1"])
    assert "left out" in result.err
    assert_refused(command("score", few, "--id_field", "id", "--ref", files[0]), "no output has the id 'q0'")


def test_ids_are_equal_across_formats_and_keep_their_type(command, tmp_path):
    numbers = range(40)
    paths = [
        saved(tmp_path / "a.json", records(SYSTEMS["gpt"], numbers)),
        saved(tmp_path / "b.jsonl", shuffled(records(SYSTEMS["llama"], map(float, numbers)))),
        saved(tmp_path / "c.csv", shuffled(records(SYSTEMS["mistral"], [f" {each}" for each in numbers]))),
    ]
    assert by_id(command("select", *paths, *FLAGS, "--output_format", "jsonl")) == dict(enumerate(BEST))
    other = saved(tmp_path / "d.csv", records(BEST))
    assert_refused(command("select", *paths, other, *FLAGS, "--allow_missing"), "no id in common", "'q0'")


def test_plain_text_goes_by_the_first_files_order(command, files, aligned, tmp_path):
    result = command("select", files[0], aligned[1], files[2], *FLAGS, "--output_format", "text")
    assert result.out.splitlines() == BEST
    assert "llama.txt has no ids" in result.err
    assert_refused(command("select", *files, write(tmp_path / "cut.txt", BEST[1:]), *FLAGS), "39", "40")
    assert_refused(command("select", aligned[1], *files, *FLAGS), "llama.txt", "needs the ids")


def test_aligned_lines_can_be_written_as_records(command, aligned, tmp_path):
    command("select", *aligned[:3], "--output", tmp_path / "best.csv")
    found = [(row["id"], row["text"], row["member"]) for row in table_rows(tmp_path / "best.csv")]
    assert found == [(str(at), won.text, list(SYSTEMS)[won.index]) for at, won in enumerate(WINNERS, 1)]
    command("select", *aligned[:3], "--output", tmp_path / "lines.csv", "--output_format", "text")
    assert read(tmp_path / "lines.csv") == BEST


def test_a_formula_stays_text(command, tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " \n=1", "-5", "a;=1", "'=1"]
    path = saved(tmp_path / "a.json", records(texts, texts[:4] + IDS[:5]))
    command("select", path, *FLAGS, "--output", tmp_path / "best.csv")
    rows = table_rows(tmp_path / "best.csv")
    assert [row["output"] for row in rows] == [*(f"'{text}" for text in texts[:6]), "-5", "a;=1", "''=1"]
    assert rows[0]["id"] == "'=1+1"


@pytest.mark.parametrize("style", ["csv", "tsv", "json", "jsonl"])
@given(
    st.lists(st.text(st.sampled_from("ab \n\t,;\"'=-\\é語\u2028{}["), max_size=12), min_size=1, max_size=8)
)
def test_any_texts_come_back_whole(tmp_path_factory, style, texts):
    path = tmp_path_factory.mktemp("whole") / "records"
    with open(path, "w", encoding="utf-8", newline="") as stream:
        writer = RecordWriter(stream, style, "id", "output")
        writer.write((number, text, "m", None, {}) for number, text in enumerate(texts))
        writer.finish()
    file = RecordFile(path, RecordFields("id"), None)
    file.read(["output"])
    assert file.answers("output") == texts


@pytest.mark.parametrize(
    ("name", "content", "causes"),
    [
        ("a.csv", "id,output\nq1,a\nq2,b, c\n", ["line 3", "3 cells"]),
        ("a.csv", "Title\n\nid,output\nq1,a\nq2\n", ["line 5", "1 cell,"]),
        ("a.tsv", "Title\n\nid\toutput\nq1\ta\nq2\tb\tc\n", ["line 5", "3 columns"]),
        ("a.csv", 'id,output\nq1,"a\nq2,b\n', ["line 2", "never closes"]),
        ("a.csv", "id,output,output\nq1,a,b\n", ["two columns named 'output'"]),
        ("a.csv", "Key;Output\nq1;a\n", ["'id'", "Key, Output"]),
        ("a.csv", "id,output\nq1,a\n,b\n", ["record 2", "has no 'id'"]),
        ("a.csv", "id,output\n", ["no records"]),
        ("a.jsonl", "", ["no records"]),
        ("a.jsonl", '{"id": 1, "output": "a"}\n\n{"id": 2, "output": "b', ["line 3", "not valid JSON"]),
        ("a.jsonl", '{"id": 1, "output": "a"}\n["b"]\n', ["record 2", '["b"]']),
        ("a.jsonl", '{"id": 1, "output": "\\ud83d"}\n', ["record 1", "half of a character"]),
        ("a.json", '[\n{"id": 1, "output": "a"},\n]', ["line 3", "not valid JSON"]),
        ("a.json", '{"data": [{"id": 1, "output": "a"}]}', ["'id'", "data.0.id"]),
        ("a.json", "[" * 100_000, ["nested too deeply"]),
        ("a.csv", f"id,output\nq1,{'a' * 1_000_001}\n", ["record 1", "limit"]),
        ("a.csv", 'id,output,x\rq1,"a\nb",c\r', ["Macintosh"]),
        ("a.jsonl", '{"id": Infinity, "output": "a"}\n', ["record 1", "has no 'id'"]),
    ],
    ids=range(18),
)
def test_a_bad_file_is_refused_with_its_cause(command, tmp_path, name, content, causes):
    (tmp_path / name).write_text(content)
    assert_refused(command("select", tmp_path / name, *FLAGS), name, *causes)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--member_field", "model"], "--id_field"),
        ([*FLAGS, "--member_field", "modle"], "'modle'"),
        ([*FLAGS, "--text_field", "outptu"], "'outptu'"),
        ([*FLAGS, "--src_field", "question"], "--src"),
        ([*FLAGS, "--input_format", "text"], "--input_format"),
        (["--id_field", "id", "--text_field", "id"], "both name"),
    ],
)
def test_flags_that_cannot_be_meant(command, files, flags, cause):
    assert_refused(command("select", *files, *flags), cause)


def test_unquoted_tsv_keeps_a_texts_own_quotes(winners, tmp_path):
    texts = ['"Stop," he said', 'a "b', "plain"]
    path = write(tmp_path / "a.tsv", ["id\toutput", *map("{}\t{}".format, IDS, texts)])
    assert winners(path, *FLAGS) == texts


def titled(text, separator):
    return f"Answers, December{separator * 3}\r\n{separator * 3}\r\n{text}{separator * 3}\r\n\r\n"


SAVED_AS = {
    "array.json": lambda rows: json.dumps(rows).encode(),
    "windows.json": lambda rows: (
        json.dumps(rows, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-16")
    ),
    "jq.json": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows).encode(),
    "lines.jsonl": lambda rows: "\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig"),
    "excel.csv": lambda rows: table_text(rows).encode("utf-8-sig"),
    "crlf.csv": lambda rows: table_text(rows, lineterminator="\n").replace("\n", "\r\n").encode(),
    "german.csv": lambda rows: titled(table_text(rows, delimiter=";"), ";").encode("utf-8-sig"),
    "quoted.csv": lambda rows: ("sep=,\r\n" + table_text(rows, quoting=csv.QUOTE_ALL)).encode(),
    "unicode.txt": lambda rows: titled(table_text(rows, delimiter="\t"), "\t").encode("utf-16"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_real_answers_however_they_are_saved(command, shared, tmp_path, form):
    originals = sorted((shared / "data/records/alpaca_eval").glob("*.json"))
    systems = [json.loads(path.read_bytes()) for path in originals]
    instructions = [row["instruction"] for row in systems[0]]
    answers = [{row["instruction"]: row["output"] for row in rows} for rows in systems]
    lines = {f"s{at}": [" ".join(own[key].split()) for key in instructions] for at, own in enumerate(answers)}
    command("select", *write_systems(tmp_path, **lines), "--details", tmp_path / "details")
    winners = [line["winner"] for line in read_json_lines(tmp_path / "details")]
    expected = {key: answers[winner][key] for key, winner in zip(instructions, winners, strict=True)}
    assert len(set(winners)) == 5

    paths = [tmp_path / f"{number}{form}" for number in range(5)]
    for seed, (path, rows) in enumerate(zip(paths, systems, strict=True)):
        path.write_bytes(SAVED_AS[form](shuffled(rows, seed)))
    output = tmp_path / "best.jsonl"
    result = command(
        "select", *paths, "--id_field", "instruction", "--text_field", "output", "--output", output
    )
    assert (result.status, result.err) == (0, "")
    assert {row["instruction"]: row["output"] for row in read_json_lines(output)} == expected


def test_the_manuals_commands(command, files, gold, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "table.csv", wide_rows(reference=REFERENCES, question=noisy(5)))
    saved(tmp_path / "rows.csv", long_rows())
    for number, texts in enumerate(SYSTEMS.values(), 1):
        saved(tmp_path / f"batch{number}.jsonl", batch_rows(texts))
    page = (PROJECT / "docs/files.md").read_text().replace("\\\n", "")
    lines = re.findall(r"^onmt_postens (.*)", page, re.MULTILINE)
    saved(tmp_path / "prompts.csv", records(REFERENCES, name="prompt"))
    write(tmp_path / "own.py", ["def upper(): return lambda lines: [line.upper() for line in lines]"])
    write(tmp_path / "members.yaml", ["- python: own.py:upper"])
    assert len(lines) == 6
    for line in lines:
        result = command(*shlex.split(line))
        assert result.status == 0, result.err
    assert [row["output"] for row in table_rows(tmp_path / "best.csv")] == BEST
    assert [row["text"] for row in table_rows(tmp_path / "answers.csv")] == list(map(str.upper, REFERENCES))
    name = "response.body.choices.0.message.content"
    assert [row[name] for row in read_json_lines(tmp_path / "best.jsonl")] == BEST


def test_a_bad_row_far_into_a_table_is_named_by_its_line(command, tmp_path):
    rows = records(["two\nlines"] * 500, range(500))
    for end, cause in [("500,a,b\n", "3 cells"), ('500,"a\n', "never closes")]:
        (tmp_path / "a.csv").write_text(table_text(rows) + end)
        assert_refused(command("select", tmp_path / "a.csv", *FLAGS), "line 1002", cause)


def test_ids_that_pandas_wrote_as_floats(winners, tmp_path):
    ids = {"a.jsonl": [1, 20], "b.csv": [20.0, 1.0], "c.csv": ["20", "1"]}
    files = [
        saved(tmp_path / name, records([f"t{int(key)}" for key in own], own)) for name, own in ids.items()
    ]
    assert winners(*files, *FLAGS) == ["t1", "t20"]


@pytest.mark.parametrize(
    "content",
    [
        "id;cost, in $;output\n1;0,5;a\n",
        "id\tmodel, size\toutput\n1\tm\ta\n",
        "Answers by model, id, and date\nid,output\n1,a\n",
    ],
)
def test_commas_in_a_header_or_a_title_do_not_hide_the_header(winners, tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert winners(tmp_path / "a.csv", *FLAGS) == ["a"]


def test_a_blank_line_in_a_lone_column_keeps_its_place(command, winners, tmp_path):
    first = write(tmp_path / "a.csv", ["output", "", "b", "c", "", ""])
    second = write(tmp_path / "b.csv", ["output", "a", "b", "", ""])
    assert_refused(command("select", first, second, "--text_field", "output"), "2 texts", "3 inputs")
    write(second, ["output", "a", "", "c"])
    assert winners(first, second, "--text_field", "output") == ["a", "b", "c"]


def test_shuffled_records_are_joined_without_flags(command, winners, files, gold, aligned, tmp_path):
    expected = [each["rouge2"] for each in json.loads(command("score", *aligned, "--json").out)]
    for flags in ([], ["--text_field", "output"]):
        assert winners(*files, *flags) == BEST
        found = json.loads(command("score", *files, *flags, "--ref", gold, "--json").out)
        assert [each["rouge2"] for each in found] == expected
    others = saved(tmp_path / "others.csv", shuffled(records(BEST, ["new", *IDS[1:]])))
    assert_refused(command("select", *files, others, "--text_field", "output"), "others.csv", "--id_field")
    same_order = saved(tmp_path / "same.csv", records(BEST))
    own_ids = saved(tmp_path / "own.csv", records(BEST, range(40)))
    assert command("select", files[0], same_order, own_ids, "--text_field", "output").err == ""


@pytest.mark.parametrize(
    ("record", "field", "is_refused"),
    [
        ({"data": records("ab", "12")}, "data.output", True),
        ({"output": ["a", "b"]}, "output", True),
        ({"output": {"0": "a", "1": "b"}}, "output.0", True),
        ({"output": "a", "usage": {"tokens": 1}}, "output", False),
    ],
)
def test_a_table_in_one_object_is_not_one_input_in_silence(command, tmp_path, record, field, is_refused):
    result = command("select", write(tmp_path / "a.json", [json.dumps(record)]), "--text_field", field)
    assert ("is one JSON object" in result.err) == is_refused


def test_a_first_request_that_failed_does_not_make_its_error_the_text(command, tmp_path):
    path = saved(tmp_path / "a.jsonl", [{"id": 1, "error": "busy"}, {"id": 2, "output": "b"}])
    assert_refused(command("select", path, path, "--id_field", "id", "--allow_missing"), "--text_field")


def test_a_plain_file_keeps_its_lines_when_unlabelled_ids_are_left_out(command, files, tmp_path):
    few = saved(tmp_path / "few.csv", records(REFERENCES, name="answer")[5:30])
    flags = ["--ref", few, "--allow_missing", "--method", "PostCosB", "--json"]
    result = command("compare", *files, *FLAGS, *flags, "--extra", write(tmp_path / "whole.txt", REFERENCES))
    assert {row["name"]: row["rouge1"] for row in json.loads(result.out)["rows"]}["whole"] == 100


def test_details_come_back_with_their_ids_and_members(command, files, gold, tmp_path):
    details = tmp_path / "details.jsonl"
    first = command("select", *files, *FLAGS, "--details", details, "--output_format", "csv").out
    again = command("select", details, "--id_field", "id", "--output_format", "csv").out
    assert again.splitlines()[1:] == first.splitlines()[1:]
    judged = ["--id_field", "id", "--ref", gold, "--ref_field", "answer", "--method", "PostCosB"]
    direct = command("compare", *files, *judged, "--text_field", "output")
    assert "PostCosB" in direct.out and command("compare", details, *judged).out == direct.out


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_scores_are_joined_by_id_and_plain_ones_by_order(command, files, aligned, tmp_path, suffix):
    plain, by_id = tmp_path / "plain" / "judge", tmp_path / "by_id" / "judge"
    for folder in (plain, by_id):
        folder.mkdir(parents=True)
    for seed, name in enumerate(SYSTEMS):
        scores = random.Random(seed).sample(range(100), len(IDS))
        write(plain / f"{name}.txt", map(str, scores))
        saved(by_id / f"{name}{suffix}", shuffled(records(scores, name="rating"), seed))

    def judged(folder, *pool):
        result = command("compare", *pool, "--scores", folder, "--method", "PostCosB", "--json")
        return [(row["name"], row["score"]) for row in json.loads(result.out)["rows"]], result.err

    expected, _ = judged(plain, *aligned[:3])
    assert judged(by_id, *files, *FLAGS) == (expected, "")
    figures, warnings = judged(plain, *files, *FLAGS)
    assert figures == expected and "in the order of" in warnings

    saved(files[1], records(SYSTEMS["llama"])[1:])
    details = tmp_path / "details"
    command("select", *files, *FLAGS, "--allow_missing", "--outside_scores", by_id, "--details", details)
    llama = [
        each for line in read_json_lines(details) for each in line["candidates"] if each["member"] == "llama"
    ]
    assert [each["outside_scores"]["judge"] for each in llama] == list(
        map(int, read(plain / "llama.txt")[1:])
    )


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl"])
def test_its_own_output_is_read_back_as_one_system(command, winners, files, gold, tmp_path, suffix):
    best = tmp_path / f"best{suffix}"
    command("select", *files, *FLAGS, "--output", best)
    for flags in ([], ["--id_field", "id"]):
        assert winners(best, *flags) == BEST
    plain = write_systems(tmp_path, o=BEST, r=REFERENCES)
    scores = (command("score", out, "--ref", ref, "--json").out for out, ref in ((best, gold), plain))
    assert len({json.loads(each)[0]["rouge2"] for each in scores}) == 1


def test_the_records_of_one_id_compete_without_flags(winners, tmp_path):
    rows = [row for texts in SYSTEMS.values() for row in records(texts, name="text")]
    assert winners(saved(tmp_path / "a.jsonl", rows)) == BEST


def test_other_fields_beside_the_output_need_no_flag(winners, files):
    saved(files[2], [{**row, "remarks": "none"} for row in records(SYSTEMS["mistral"])])
    assert winners(*files) == BEST


def test_a_header_matches_in_any_case(winners, files, tmp_path):
    write(files[2], ["ID,Output", *map("{},{}".format, IDS, SYSTEMS["mistral"])])
    assert winners(*files, *FLAGS) == BEST


THOUGHT = {"type": "thinking", "thinking": "hm"}


@pytest.mark.parametrize(
    ("reply", "field"),
    [
        (
            {"content": [THOUGHT, {"type": "text", "text": "a "}, {"type": "text", "text": "b"}]},
            "content.text",
        ),
        ({"content": [{"type": "text", "text": "a "}, THOUGHT, {"type": "text", "text": "b"}]}, "content"),
        ({"parts": [{"text": "hm", "thought": True}, {"text": "a "}, {"text": "b"}]}, "parts.text"),
    ],
)
def test_the_parts_of_a_reply_are_joined(winners, tmp_path, reply, field):
    assert winners(saved(tmp_path / "a.jsonl", [{"id": 1, **reply}]), "--text_field", field) == ["a b"]


def test_equal_copies_of_a_record_count_once(winners, files):
    saved(files[1], [{**row, "filter": name} for name in "ab" for row in records(SYSTEMS["llama"])])
    assert winners(*files, *FLAGS) == BEST


@pytest.mark.parametrize("printed", [str, json.dumps, lambda texts: f"[{texts[0]!r} {texts[1]!r}]"])
def test_a_printed_list_of_references_is_several(command, tmp_path, printed):
    gold = saved(tmp_path / "gold.csv", records(map(printed, zip_lists(noisy(4), REFERENCES)), name="refs"))
    out = saved(tmp_path / "out.csv", records(REFERENCES))
    result = command("score", out, *FLAGS, "--ref", gold, "--ref_field", "refs", "--bleu", "--json")
    assert json.loads(result.out)[0]["bleu"] == pytest.approx(100)


def zip_lists(*columns):
    return map(list, zip(*columns, strict=True))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl"])
def test_translate_sends_no_raw_rows(command, tmp_path, suffix):
    write(tmp_path / "own.py", ["def upper(): return lambda lines: [line.upper() for line in lines]"])
    members = write(tmp_path / "members.yaml", ["- python: own.py:upper"])
    flags = ["translate", "--members", members, "--post_ensemble", "-output", tmp_path / "out.txt", "-src"]
    rows = [{**row, "topic": "any"} for row in records(REFERENCES, name="prompt")]
    assert command(*flags, saved(tmp_path / f"a{suffix}", rows)).status == 0
    assert read(tmp_path / "out.txt") == list(map(str.upper, REFERENCES))
    rows = [{**row, "topic": "any"} for row in records(REFERENCES, name="english")]
    assert_refused(command(*flags, saved(tmp_path / f"b{suffix}", rows)), "--src_field", "english")
