"""The warnings about output that looks wrong: each is said once, with its cure, and never on a normal run."""

import pytest

from onmt_postens import Ensemble
from onmt_postens.candidates import Candidate
from onmt_postens.decoder.output_notices import OutputNotices
from onmt_postens.decoder.pieces import PieceDetector
from tests.helpers import SOURCES
from tests.models import edited

GOOD = "council backs tax plan"


def said(caplog, outputs, source="the council backed a plan", keeps_unk=False, in_pieces=False):
    notices = OutputNotices({}, keeps_unk)
    for _call in range(2):
        for output in outputs:
            notices.watch(source, [Candidate(output, "a")], output, in_pieces)
        notices.warn()
    return caplog.messages


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("council backs <unk> plan", ["8 of 20", "hold <unk>"]),
        ("council backs  ⁇  plan", ["8 of 20", "hold <unk>"]),
        ("", ["8 of 20", "empty", "-min_length"]),
        ("coun@@ cil backs plan", ["(@@)", "-transforms"]),
        ("▁coun cil ▁backs", ["(▁)", "-transforms"]),
        ("coun ￭cil backs", ["(￭)", "-transforms"]),
    ],
)
def test_many_odd_lines_are_said_once(caplog, bad, words):
    (message,) = said(caplog, [bad] * 8 + [GOOD] * 12)
    assert all(word in message for word in words)


@pytest.mark.parametrize("odd", ["council backs <unk> plan", "", "coun@@ cil backs plan"])
def test_a_few_odd_lines_are_no_fault(caplog, odd):
    assert not said(caplog, [odd] * 2 + [GOOD] * 98)


@pytest.mark.parametrize(
    ("output", "circumstances"),
    [
        ("", {"source": " "}),
        ("council backs <unk> plan", {"source": "a <unk> plan"}),
        ("council backs <unk> plan", {"keeps_unk": True}),
        ("coun@@ cil", {"source": "the coun@@ cil"}),
        ("coun@@ cil", {"in_pieces": True}),
        ("@@ -1,2 +1,2 @@ by a@@b.org ▁▂▃", {}),
    ],
)
def test_what_the_source_explains_is_no_fault(caplog, output, circumstances):
    assert not said(caplog, [output] * 20, **circumstances)


def test_an_outvoted_member_that_writes_pieces_is_named(caplog):
    notices = OutputNotices({})
    for _ in range(10):
        notices.watch("a plan", [Candidate(GOOD, "words"), Candidate("▁tax ▁pl an", "cut")], GOOD, False)
    notices.warn()
    assert caplog.messages[0].startswith("cut: subword marks")


def test_each_members_mark_is_named(caplog):
    notices = OutputNotices({})
    for _ in range(10):
        notices.watch("a plan", [Candidate("pl@@ an", "a"), Candidate("▁pl an", "b")], GOOD, False)
    notices.warn()
    assert caplog.messages[0].startswith("a, b: subword marks (@@, ▁)")


def test_the_cure_for_empty_lines_works(model, translate, tmp_path):
    def favour(content):
        content["generator"]["bias"][content["vocab"]["tgt"].index("</s>")] = 30

    path = edited(model(), tmp_path / "a.pt", favour)
    translate(path)
    assert translate.result.err.count("16 of 16 output lines are empty") == 1
    assert all(translate(path, "-min_length", 1))
    assert "empty" not in translate.result.err


@pytest.mark.parametrize("workers", [1, 2])
def test_python_hears_once_of_a_source_that_no_member_knows(trio, caplog, workers):
    with Ensemble(trio, workers=workers) as ensemble:
        for _call in range(2):
            ensemble.translate([line.replace("w", "x") for line in SOURCES])
    assert caplog.text.count("not in the vocabulary") == 1
    assert "m1, m2, m3: most source words" in caplog.text


@pytest.mark.parametrize(
    ("lines", "in_pieces"),
    [
        (["▁the ▁coun cil"], True),
        (["the plan"] * 50 + ["the coun@@ cil"], True),  # A large BPE model cuts few words.
        (["the council"] * 50 + ["the coun@@ cil"], False),
        (["the coun@@￨N cil￨N"], True),
        (["the other@@ way@@ of@@ cutt@@ ing"], True),
        (["the chart ▁▂▃ of a@@b.org", "@@ -1 +1 @@"], False),
        (["", " "], False),
    ],
)
def test_pieces_are_told_from_raw_text(lines, in_pieces):
    vocabularies = [["▁the", "▁coun", "cil"], ["the", "plan", "coun@@", "cil"]]
    assert PieceDetector(vocabularies).is_in_pieces(lines) is in_pieces
