import html
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from onmt_postens import PostEnsembleError, compare, score, select, select_many, tune

HOSTILE = '<img src=x onerror="alert(1)"> & $a$'


def test_a_result_is_data_text_and_a_table(data):
    outputs = {HOSTILE: data.outputs.pop("ann"), **data.outputs}
    for result in (
        score(outputs, data.references),
        compare(outputs, data.references, "PostCosB", baseline=HOSTILE),
        tune(outputs, data.references),
    ):
        frame = result.to_pandas()
        pd.testing.assert_frame_equal(pd.DataFrame(result).set_index("name"), frame)
        assert list(frame.index[:4]) == list(outputs)
        key = "alone" if "alone" in frame else "rouge1"
        assert frame.loc["bob", key] == result["bob"][key]
        assert ("bob" in result, "eve" in result) == (True, False)
        with pytest.raises(KeyError, match="bob"):
            result["eve"]

        page = result._repr_html_()
        assert set(re.findall(r"<(\w+)", page)) == {"div", "table", "thead", "tbody", "tr", "th", "td"}
        assert html.unescape(re.sub("<[^>]*>", " ", page)).split() == str(result).split()
        assert f"{result['bob'][key]:.2f}" in page


def test_per_line_keeps_the_ids():
    rows = score(pd.Series({"x": "a b", "y": "c"}, name="big"), {"y": "c", "x": "d"}).per_line()
    assert [(row["name"], row["id"], row["rouge1"]) for row in rows] == [("big", "x", 0), ("big", "y", 100)]


def test_to_pandas_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(PostEnsembleError, match="pip install pandas"):
        score(["a"], ["a"]).to_pandas()


def test_without_pandas_torch_or_logging_set_up():
    script = """
import sys
sys.modules["pandas"] = sys.modules["torch"] = None
from onmt_postens import compare
print(compare({"a": ["x y"], "b": ["x z"], "c": ["x y z"]}, ["x y"], sentence_separator="<q>"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("`sentence_separator='<q>'` is in no reference") == 1
    assert "add `embeddings`" in done.stdout
    assert not re.search(r"--\w", done.stdout + done.stderr)


def test_select_names_arguments_and_not_flags(caplog):
    with pytest.raises(PostEnsembleError, match="^`kappa` has no effect on PostCosB"):
        select(["a", "b", "c"], kappa=2)
    select_many([["a", "b", "c"]], answer_pattern=r"\d")
    assert caplog.messages[-1].startswith("`answer_pattern` finds no answer")


@pytest.mark.parametrize(
    ("method", "options"),
    [("PostVmfB", {"kappa": True}), ("PostRouge", {"f_beta": True}), ("PostCosB", {"encoding": 8})],
)
def test_an_option_of_the_wrong_type_is_refused(method, options):
    with pytest.raises(PostEnsembleError, match=next(iter(options))):
        compare({"a": ["x y"], "b": ["x z"], "c": ["x y z"]}, ["x y w"], method, **options)


def test_a_users_own_words_are_not_taken_for_flags():
    with pytest.raises(PostEnsembleError, match="^`tokenizer`: found '--kappa'"):
        select(["a", "b", "c"], tokenizer="--kappa")


def test_an_extra_system_may_have_any_name(data):
    extra = {"org/model": data.sources, "outputs": data.references}
    found = compare(data.outputs, data.references, "MajVote", extra=extra)
    assert found["org/model"]["rouge1"] == pytest.approx(score(data.sources, data.references)["rouge1"])
    assert found["outputs"]["rouge1"] == pytest.approx(100)


def test_notes_name_arguments_and_the_page_is_the_commands(data, command):
    found = compare(data.outputs, data.references)
    assert command("compare", *data.systems, "--ref", data.ref, "--report", "page.html").status == 0
    assert "add `embeddings`" in found.notes[0]
    assert found.report() == Path("page.html").read_text()
