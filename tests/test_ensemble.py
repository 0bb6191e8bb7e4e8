import dataclasses
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import onmt_postens
from onmt_postens import Candidate, Ensemble, PostEnsembleError, Selection, select, select_many
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.members.lineup import separate_members
from onmt_postens.selection.fusion.veto import FusionVeto
from tests.helpers import SOURCES, build_selector, is_gone, random_lines, write


def test_the_public_names():
    assert {name: callable(getattr(onmt_postens, name)) for name in onmt_postens.__all__} == dict.fromkeys(
        "Candidate Ensemble PostEnsembleError Selection compare learn score select select_many tune".split(),
        True,
    )
    script = "import sys, onmt_postens as p; print(p.select(['a', 'b c', 'b']).text, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "b c False\n"


@pytest.mark.parametrize(
    ("method", "flag"), [("PostVmfB", "--post_ensemble"), ("EnsSum", "--runtime_ensemble")]
)
def test_loaded_once_it_gives_the_commands_output_every_time(trio, translate, tmp_path, method, flag):
    copies = [shutil.copy(path, tmp_path) for path in trio]
    expected = translate(copies, flag, method, "-beam_size", 3, "-replace_unk")
    with Ensemble(copies, method, beam_size=3, replace_unk=True) as ensemble:
        for path in trio:
            (tmp_path / path.name).unlink()
        assert ensemble.translate(SOURCES) == expected
        assert ensemble.translate(["", f"{SOURCES[3]}\n"]) == ["", expected[3]]
        assert ensemble.translate([]) == []
    with pytest.raises(PostEnsembleError, match="closed"):
        ensemble.translate(SOURCES)


def test_threads_can_share_one_and_closing_ends_its_workers(trio, translate):
    before = set(psutil.Process().children())
    with Ensemble(trio, workers=2) as ensemble, ThreadPoolExecutor(4) as pool:
        workers = set(psutil.Process().children()) - before
        found = list(pool.map(lambda line: ensemble.translate([line])[0], SOURCES))
    assert found == translate(trio, "--post_ensemble")
    assert len(workers) == 2
    assert all(map(is_gone, workers))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda models: Ensemble([]), "no members"),
        (lambda models: Ensemble(models, beam_sise=2), "did you mean beam_size"),
        (lambda models: Ensemble(models, beam_size="2"), "beam_size: expected a valid integer"),
        (lambda models: Ensemble(models, "EnsSum", fuse=True), "fuse has no effect"),
        (lambda models: Ensemble(models, weights={"m1": 1}), "no weight for m2, m3"),
        (lambda models: Ensemble(models).translate("one line"), "list of source lines"),
        (lambda models: select("one text"), "list of candidates"),
        (lambda models: select([]), "0 candidates"),
        (lambda models: select_many([["a"], ["a", None]]), "line 2: candidate 2"),
    ],
)
def test_misuse_is_named(trio, call, cause):
    with pytest.raises(PostEnsembleError, match=cause):
        call(trio)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("kapa", "did you mean kappa?"),
        ("poolsize", "did you mean pool_size?"),
        ("coverage_penaltie", "did you mean coverage_penalty?"),
        ("xyzzy", "leave it out"),
    ],
)
def test_a_misspelt_option_gets_one_message_whatever_the_members(trio, tmp_path, name, remedy):
    write(tmp_path / "mine.py", ["def member(): return list"])
    members = write(
        tmp_path / "members.yaml", [f"- {{python: 'mine.py:member', name: {each}}}" for each in "abc"]
    )
    for lineup in ({"members": members}, {"models": trio}, {"models": trio, "method": "EnsSum"}):
        with pytest.raises(PostEnsembleError) as raised:
            Ensemble(**lineup, **{name: 2})
        assert str(raised.value) == f"Ensemble has no option {name!r}; {remedy}"


def test_none_and_false_leave_a_hosts_option_off(trio):
    options = {"src_subword_model": None, "pre_replace_unicode_punct": False}
    (spec,) = separate_members(trio[:1], DecodeSettings().updated(options))
    assert spec.settings == DecodeSettings()


def test_the_members_veto_an_unlikely_text_and_let_a_likely_one_pass(trio, translate):
    likely, unlikely = (
        translate(trio, "--runtime_ensemble", "EnsMul", lines=SOURCES[1:2])[0],
        "w1 <blank> <s>",
    )
    lines = [[Candidate(likely), Candidate(likely)], [Candidate(unlikely), Candidate(likely)]]
    fused = [Selection(text, 0, (1, 1), pieces=(0, 1)) for text in (unlikely, likely)]
    specs, fuser = separate_members(trio, DecodeSettings()), build_selector(fuse=True)
    veto = FusionVeto(fuser, [load for spec in specs for load in spec.output_scorers("cpu").values()])
    vetoed = dataclasses.replace(
        fused[0], text=likely, pieces=(), vetoed=unlikely, agreement=pytest.approx(1)
    )
    assert veto.review(SOURCES[1:2] * 2, lines, fused) == [vetoed, fused[1]]
    assert FusionVeto(fuser, []).review(SOURCES[:2], lines, fused) == fused


def test_a_veto_reaches_the_output(trio, translate, monkeypatch):
    monkeypatch.setattr("onmt_postens.selection.fusion.veto.MARGIN", -99)
    sources = random_lines(200, seed=4)
    with Ensemble(trio, fuse=True, min_length=5, replace_unk=False) as ensemble:
        lines = ensemble.candidates(sources)
        reviewed = ensemble.select(lines, sources)
    assert [each.vetoed or each.text for each in reviewed] == [
        each.text for each in select_many(lines, fuse=True)
    ]
    assert any(each.vetoed for each in reviewed)
    assert [(each.text, each.index) for each in reviewed] == [
        (each.text, each.index) for each in select_many(lines)
    ]
    assert not any(each.fused for each in reviewed)
    flags = ["--post_ensemble", "--fuse", "-min_length", 5, "--no_replace_unk"]
    assert translate(trio, *flags, lines=sources) == [each.text for each in reviewed]
