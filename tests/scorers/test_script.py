import shutil
import sys
import tempfile

import numpy as np
import pytest

from onmt_postens.errors import InputError
from onmt_postens.scorers import script
from onmt_postens.scorers.aggregate import corpus_score
from onmt_postens.scorers.rouge import Rouge
from onmt_postens.scorers.settings import RougeSettings
from tests.scorers.perl import script_or_skip
from tests.scorers.test_rouge import assert_close, invented_texts, pool_pairs


def both_back_ends(outputs, references, **settings):
    script_or_skip()
    return [
        Rouge(references, RougeSettings(**settings, backend=backend)).score(outputs)
        for backend in ("native", "pyrouge")
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"stemmer": "none", "multi_ref": "best", "byte_limit": 25},
        {"sentence_separator": ".", "byte_limit": 40},
        {"protocol": "files2rouge"},
        {"protocol": "files2rouge", "byte_limit": 20},
    ],
)
def test_back_ends_agree_and_leave_nothing_behind(settings, tmp_path, monkeypatch, capfd):
    folder = tmp_path / "R&D files"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(script, "_LINES_A_RUN", 25)
    outputs, *references = ([t.replace("\n", " . ") for t in invented_texts(n, 40, 3)] for n in range(3))
    assert_close(*both_back_ends(outputs, references, **settings))
    assert (list(folder.iterdir()), capfd.readouterr().err) == ([], "")


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["gigaword-strong", "wmt22", "duc"])
def test_back_ends_agree_on_real_outputs(shared, pool):
    assert_close(*both_back_ends(*pool_pairs(shared, pool, 200)))


def test_the_files2rouge_protocol_gives_what_stock_pyrouge_prints(tmp_path, monkeypatch):
    """The files are named and split as files2rouge does it, and `Rouge155` does all the rest."""
    home = shutil.copytree(script_or_skip().parent, tmp_path / "rouge")
    (home / script.SCRIPT).chmod(0o755)
    script.prepare_data(home / "data")
    outputs, references = (invented_texts(seed, 123, 3) for seed in (5, 6))
    for name, texts in {"s": outputs, "m": references}.items():
        (tmp_path / name).mkdir()
        for number, text in enumerate(texts):
            (tmp_path / name / f"{name}.{number}.txt").write_bytes(text.replace("\n", " .\n").encode())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    from pyrouge import Rouge155

    stock = Rouge155(str(home), f"-e {home / 'data'} -c 95 -r 1000 -n 2 -a")
    stock.system_dir, stock.model_dir = str(tmp_path / "s"), str(tmp_path / "m")
    stock.system_filename_pattern, stock.model_filename_pattern = r"s\.(\d+)\.txt", r"m\.#ID#\.txt"
    printed = stock.output_to_dict(stock.convert_and_evaluate())
    expected = [[printed[f"rouge_{n}_{part}"] for part in ("precision", "recall", "f_score")] for n in "12l"]

    outputs, references = ([text.replace("\n", " . ") for text in texts] for texts in (outputs, references))
    scores = Rouge([references], RougeSettings(protocol="files2rouge")).score(outputs)
    assert_close(corpus_score(scores, "files2rouge"), expected)
    assert np.abs(corpus_score(scores) - expected).max() > 1e-4


def test_each_missing_part_comes_with_its_remedy(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="found no ROUGE-1.5.5.pl"):
        script.find_script(str(tmp_path))
    monkeypatch.setitem(sys.modules, "rouge_metric", None)
    with pytest.raises(InputError, match="pip install rouge-metric"):
        script.find_script()
    (tmp_path / script.SCRIPT).touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs Perl: run `apt-get install perl"):
        script.find_script(str(tmp_path))
    (tmp_path / "perl").write_text('#!/bin/sh\n[ "$2" != -MXML::Parser ]\n')
    (tmp_path / "perl").chmod(0o755)
    with pytest.raises(InputError, match="XML::Parser: run `apt-get install libxml-parser-perl`"):
        script.find_script(str(tmp_path))
