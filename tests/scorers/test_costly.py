"""Costly scores are paid for once."""

import logging
import math
import os
import random
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from onmt_postens import pace, select_many
from onmt_postens.scorers import costly, kept
from onmt_postens.scorers.registry import SCORERS, build_scorer
from onmt_postens.scorers.scorer import Line
from onmt_postens.scorers.settings import RougeSettings
from tests.helpers import random_lines, write, write_systems


def worth(text, line):
    return len(text) - len("".join(line.references)) / 2 + len(line.source or "") / 8


@pytest.fixture
def paid(tmp_path, monkeypatch):
    """What the scorer `paid=MODEL` has been asked for."""
    monkeypatch.setenv("ONMT_POSTENS_CACHE", str(tmp_path / "cache"))
    asked = []

    class Paid(costly.CostlyScorer):
        name, title, needs_argument = "paid", "Paid", "MODEL"

        def identity(self):
            return self.argument

        def rate(self, texts, lines):
            for place, (text, line) in enumerate(zip(texts, lines, strict=True)):
                if text == "stop":
                    raise KeyboardInterrupt
                asked.append((text, line))
                yield place, math.nan if text == "unreadable" else worth(text, line)

    monkeypatch.setitem(SCORERS, "paid", Paid)
    return asked


def scores(texts, lines=None, model="one"):
    """From a new scorer, as in a new run."""
    scorer = build_scorer(f"paid={model}", {}, RougeSettings())
    return (scorer.scores(texts, lines or [Line(("",))] * len(texts)) / 100).tolist()


def test_overlapping_runs_get_the_right_scores_and_pay_for_each_once(paid):
    chance = random.Random(1)
    words = ["", "a", "ab", "b c", "\ud800", "secret words"]
    for _ in range(20):
        texts = chance.choices(words, k=30)
        lines = [Line((chance.choice(words),), chance.choice([None, "a", "ab"])) for _ in texts]
        assert scores(texts, lines) == list(map(worth, texts, lines))
    assert len(paid) == len(set(paid))


def test_another_model_has_its_own_scores(paid):
    for model in ("one", "two", "one"):
        scores(["a"], model=model)
    assert len(paid) == 2


def test_an_interrupted_run_keeps_what_it_had_and_an_unrated_text_is_asked_again(paid):
    with pytest.raises(KeyboardInterrupt):
        scores(["a", "unreadable", "stop", "bb"])
    np.testing.assert_equal(scores(["a", "unreadable", "bb"]), [1, math.nan, 2])
    assert [text for text, _ in paid] == ["a", "unreadable", "unreadable", "bb"]


def test_a_report_learning_and_a_rerun_pay_for_no_pair_twice(paid, command, tmp_path):
    systems = write_systems(tmp_path, **{name: random_lines(30, seed) for seed, name in enumerate("abcd")})
    flags = [*systems, "--ref", write(tmp_path / "ref", random_lines(30, 9)), "--utility", "paid=one"]
    assert command("compare", *flags, "--report", tmp_path / "report.html").status == 0
    assert command("learn", *flags, "--output", tmp_path / "selector.json").status == 0
    assert command("select", *systems, "--utility", "paid=one").status == 0
    assert 30 * 9 < len(paid) == len(set(paid)) <= 30 * 16


def test_the_file_is_private_and_holds_no_text(paid, tmp_path):
    select_many([["secret words", "hidden"]], sources=["confidential"], utility="paid=one")
    [path] = (tmp_path / "cache" / "scores").iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert not any(word in path.read_bytes() for word in (b"secret", b"hidden", b"confidential"))


def test_runs_side_by_side_share_the_file(paid, caplog):
    parts = [[f"{run} {number}" for number in range(200)] for run in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(scores, parts))
    scores([text for part in parts for text in part])
    assert len(paid) == 1600 and not caplog.records


@pytest.mark.parametrize("fault", ["damaged", "no folder"])
def test_a_cache_that_fails_costs_one_warning(paid, tmp_path, monkeypatch, caplog, fault):
    scores(["a"])
    [path] = (tmp_path / "cache" / "scores").iterdir()
    path.write_bytes(b"damaged" * 1000)
    if fault == "no folder":
        monkeypatch.setenv("ONMT_POSTENS_CACHE", str(path))
    assert select_many([["a", "bbb", "cc"]] * 3000, utility="paid=one")[-1].text == "bbb"
    assert len(paid) == 1 + 9 and caplog.text.count("cannot keep scores") == 1


def test_full_and_unused_files_go(paid, tmp_path, monkeypatch):
    scores(["a"], model="old")
    [old] = (tmp_path / "cache" / "scores").iterdir()
    os.utime(old, (0, time.time() - (kept.KEPT_DAYS + 1) * 86_400))
    monkeypatch.setattr(kept, "MOST_BYTES", 20_000)
    for run in range(20):
        scores([f"{run} {number}" for number in range(500)])
    [path] = old.parent.iterdir()
    assert path != old and path.stat().st_size < 60_000


def test_long_work_says_how_far_it_is(paid, monkeypatch, caplog):
    monkeypatch.setattr(costly, "_SAVE_SECONDS", -1)
    monkeypatch.setattr(pace.Pace, "is_due", lambda _: True)
    scores(["a"])
    with caplog.at_level(logging.INFO, "onmt_postens"):
        scores(["a", "b", "c"])
    assert "Paid: 2 of the 2 new scores" in caplog.text
