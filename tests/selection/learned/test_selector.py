"""A learned selector wherever one is taken, on synthetic outputs."""

import copy
import dataclasses
import json
import random
import subprocess
import sys

import numpy as np
import pytest

from onmt_postens import Ensemble, PostEnsembleError, select, select_many
from onmt_postens.evaluation.labels import reference_labels
from onmt_postens.evaluation.learning import learn
from onmt_postens.evaluation.references import LabelledPool, MetricSettings
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.selection.learned.evidence import Needs
from onmt_postens.selection.learned.families import FAMILIES, TrainingSet
from onmt_postens.selection.learned.rivals import Consensus
from onmt_postens.selection.learned.selector_file import SelectorFile, Setting, read_selector
from onmt_postens.selection.settings import SelectionSettings
from tests.helpers import (
    SOURCES,
    assert_refused,
    random_lines,
    read,
    read_json_lines,
    request,
    require_extra,
    write,
)
from tests.labelled import MEMBERS, labelled, write_labelled
from tests.servers import serving

NEW = labelled(60, seed=1, pool_size=2)


def every_family(lines, sources, references, folder):
    """The path of a selector of each family, whichever cross-validation would keep."""
    pool = LabelledPool(lines, [("references", references)], sources, ())
    learning = learn(pool, reference_labels(pool, MetricSettings(RougeSettings())), SelectionSettings())
    offered = Needs(True, ("log_prob",) if lines[0][0].log_prob is not None else ())
    paths = {}
    for family in FAMILIES:
        model = TrainingSet(learning.examples).final_model(family)
        setting = dataclasses.replace(learning.selector.setting, needs=model.needs(offered))
        paths[family] = write(folder / f"{len(paths)}.json", [SelectorFile(setting, model).to_json({})])
        assert read_selector(paths[family]) == SelectorFile(setting, model)
    return paths


@pytest.fixture(scope="module")
def selectors(tmp_path_factory):
    return every_family(**vars(labelled(120, pool_size=2)), folder=tmp_path_factory.mktemp("selectors"))


@pytest.fixture
def words(selectors):
    return selectors["Word chances"]


@pytest.fixture
def new(tmp_path):
    data = write_labelled(tmp_path, copy.copy(NEW))
    data.flags = [*data.systems, "--n_best", 2, "--src", data.src]
    return data


@pytest.mark.parametrize("family", FAMILIES)
def test_reasons_add_up_and_a_line_depends_on_no_other(selectors, family):
    learned = read_selector(selectors[family])
    selections = select_many(NEW.lines, sources=NEW.sources, selector=learned)
    for line, source, each in zip(NEW.lines, NEW.sources, selections, strict=True):
        assert select(line, source=source, selector=learned) == each
        others = [score for score, other in zip(each.scores, line, strict=True) if other.text != each.text]
        assert each.scores[each.runner_up] == max(others) <= each.scores[each.index] + 1e-9
        assert sum(amount for _, amount in each.reasons) == pytest.approx(
            each.scores[each.index] - max(others)
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_the_order_of_members_and_the_way_of_saving_text_change_no_score(selectors, family):
    learned = read_selector(selectors[family])
    lines = [[dataclasses.replace(each, text=f"café {each.text}") for each in line] for line in NEW.lines]
    saved = [
        [dataclasses.replace(each, text=f" cafe\u0301\xa0{each.text}\t") for each in line[2:] + line[:2]]
        for line in NEW.lines
    ]
    clean, other = (
        np.array([each.scores for each in select_many(given, sources=NEW.sources, selector=learned)])
        for given in (lines, saved)
    )
    assert np.roll(other, 2, axis=1) == pytest.approx(clean, abs=1e-4)


@pytest.mark.parametrize("votes", [(1, 1, 1, 1), (1, 0.2, 0, 0.5)])
def test_its_consensus_is_postcosb(votes):
    learned = SelectorFile(Setting(MEMBERS, 2), Consensus(votes))
    for fuse in (False, True):
        expected = select_many(NEW.lines, weights=dict(zip(MEMBERS, votes, strict=True)), fuse=fuse)
        ours = select_many(NEW.lines, selector=learned, fuse=fuse)
        assert [each.text for each in ours] == [each.text for each in expected]


def test_a_reason_names_the_word(words):
    line = dict.fromkeys(MEMBERS, "topicbbk topicbck reportedly") | {"dee": "topicbbk topicbck Topicbdk"}
    chosen = select(line, source="topicbbk topicbck topicbdk reportedly", selector=words)
    assert chosen.index == 3
    assert dict(chosen.reasons)['has "Topicbdk"'] > 5 > -dict(chosen.reasons)['lacks "reportedly"']


@pytest.mark.parametrize("family", ["Word chances", "Ranker"])
def test_fusion_aims_at_the_learned_chances(selectors, family):
    def scored(**options):
        texts = [each.text for each in select_many(NEW.lines, sources=NEW.sources, **options)]
        return 100 * Rouge([NEW.references]).score(texts)[:, :2, F].mean()

    path = selectors[family]
    assert scored(selector=path, fuse=True) > scored(selector=path) + 5 > scored(fuse=True) + 5
    assert scored(selector=path, fuse=True, min_gain=100) == scored(selector=path)


def test_fusion_leaves_alone_what_it_cannot_aim_for(selectors, caplog):
    path = selectors["Best member"]
    assert select_many(NEW.lines, selector=path, fuse=True) == select_many(NEW.lines, selector=path)
    assert "`fuse=True` does nothing here" in caplog.text


@pytest.mark.parametrize("family", FAMILIES)
def test_lines_with_missing_members_or_no_text(selectors, family):
    lines = [NEW.lines[0], NEW.lines[1][-1:], dict.fromkeys(MEMBERS, ""), {"ann": "", "bob": "..."}]
    chosen = select_many(lines, sources=["a", "", "b", "c"], selector=selectors[family], fuse=True)
    assert [each.text for each in chosen[1:]] == [NEW.lines[1][-1].text, "", "..."]


def test_what_does_not_match_is_refused_by_name(command, new, words, tmp_path):
    output = write(tmp_path / "output", ["earlier"])

    def run(*flags):
        return command("select", *flags, "--selector", words, "--output", output)

    other = write(tmp_path / "eve.txt", read(new.systems[0]))
    assert_refused(run(*new.flags[1:]), words, "needs ann")
    assert_refused(run(other, *new.flags), words, "does not know eve")
    assert_refused(run(*new.flags[:-2]), words, "--src")
    assert_refused(run(*new.flags, "--method", "PostRouge"), "--selector has no effect on PostRouge")
    assert_refused(run(*new.flags, "--kappa", 2), "--kappa has no effect on Learned")
    assert_refused(command("select", *new.flags, "--weights", words), "give it to --selector")
    assert_refused(command("select", *new.flags, "--selector", words, "--output", words), words)
    assert read(output) == ["earlier"]
    for line, cause in (
        (["a", "b", "c", "d"], "needs the name of one of"),
        ({"ann": "a"}, "needs bob, cy, dee"),
    ):
        with pytest.raises(PostEnsembleError, match=cause):
            select(line, source="a", selector=words)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "upgrade"),
        ({"model": {"family": "forest"}}, "'forest'"),
        ({"members": ["ann", "bob"]}, "4 different names"),
        ({"weights": {"ann": 1}}, "give it to --weights"),
        ({"options": {"tokenizer": "mine.py:f"}}, "mine.py:f"),
    ],
)
def test_another_kind_of_file(command, new, words, tmp_path, change, cause):
    path = write(tmp_path / "other.json", [json.dumps(json.loads(words.read_text()) | change)])
    assert_refused(command("select", *new.flags, "--selector", path), path, cause)


def test_a_damaged_file_is_refused_or_still_gives_numbers(selectors, tmp_path):
    generator = random.Random(0)
    outcomes = set()
    for path in list(selectors.values()) * 40:
        record = holder = json.loads(path.read_text())
        while True:
            key = "model" if holder is record and generator.random() < 0.7 else None
            key = key or generator.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], dict | list) or not holder[key] or generator.random() < 0.2:
                break
            holder = holder[key]
        if generator.random() < 0.3:
            del holder[key]
        else:
            holder[key] = generator.choice([None, "x", -1, 0, [], {}, float("nan"), float("inf")])
        try:
            damaged = write(tmp_path / "damaged.json", [json.dumps(record)])
            assert np.isfinite(select(NEW.lines[0], source=NEW.sources[0], selector=damaged).scores).all()
            outcomes.add("read")
        except PostEnsembleError as error:
            assert "damaged.json" in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_select_gives_reasons_and_loads_neither_torch_nor_the_fitting_library(new, words, tmp_path):
    details = tmp_path / "details.jsonl"
    flags = ["select", *new.flags, "--selector", words, "--details", details]
    code = "import sys; from onmt_postens.cli.main import run; assert not run(sys.argv[1:])"
    code += "; assert 'torch' not in sys.modules"
    printed = subprocess.check_output([sys.executable, "-c", code, *map(str, flags)], text=True)
    expected = select_many(NEW.lines, sources=NEW.sources, selector=words)
    assert printed.splitlines() == [each.text for each in expected]
    first = read_json_lines(details)[0]
    assert (first["method"], first["reasons"][0]["cause"]) == ("Learned", expected[0].reasons[0][0])


def test_compare_adds_its_rows_and_explains_it(command, new, words, tmp_path):
    weights = write(tmp_path / "w.json", [json.dumps({"version": 1, "weights": dict.fromkeys(MEMBERS, 1)})])
    flags = ["compare", *new.flags, "--ref", new.ref, "--selector", words, "--json"]
    result = command(*flags, "--fuse", "--weights", weights, "--report", tmp_path / "page.html")
    rows = {row["name"]: row["rouge1"] for row in json.loads(result.out)["rows"]}
    texts = [each.text for each in select_many(NEW.lines, sources=NEW.sources, selector=words)]
    assert rows["Learned"] == pytest.approx(100 * Rouge([NEW.references]).score(texts)[:, 0, F].mean())
    assert rows["Learned+fuse"] > rows["Learned"] > rows["PostCosB+weights"]
    assert "The ensemble (Learned+fuse) beats" in (tmp_path / "page.html").read_text()
    assert "Learned" in {
        row["name"] for row in json.loads(command(*flags, "--method", "PostRouge").out)["rows"]
    }


@pytest.fixture(scope="module")
def for_checkpoints(model, tmp_path_factory):
    """A ranker, with log-probabilities among its features."""
    sources = random_lines(40, seed=5)
    with Ensemble([model(1), model(2), model(3)], pool_size=2) as ensemble:
        lines = ensemble.candidates(sources)
    references = [line[number % 6].text or "w1" for number, line in enumerate(lines)]
    return every_family(lines, sources, references, tmp_path_factory.mktemp("ranker"))["Ranker"]


def test_translate_and_python_select_as_select_does(for_checkpoints, trio, translate, command, tmp_path):
    flags = ["--post_ensemble", "--pool_size", 2, "--candidates_dir", tmp_path / "saved"]
    texts = translate(trio, *flags, "--selector", for_checkpoints)
    assert texts != translate(trio, *flags)
    chosen = command(
        "select", tmp_path / "saved", "--src", tmp_path / "source.txt", "--selector", for_checkpoints
    )
    assert chosen.out.splitlines() == texts
    with Ensemble(trio, pool_size=2, selector=for_checkpoints) as ensemble:
        assert ensemble.translate(SOURCES) == texts
    assert len(translate(trio, *flags, "--selector", for_checkpoints, "--fuse")) == len(SOURCES)
    with pytest.raises(PostEnsembleError, match="needs m3"):
        Ensemble(trio[:2], selector=for_checkpoints)


@pytest.mark.parametrize(
    ("needs", "cause"),
    [(Needs(outside_scores=("qe",)), "outside score qe"), (Needs(fields=("lm_score",)), "--lm")],
)
def test_a_score_that_no_member_gives_is_refused_before_decoding(trio, needs, cause):
    with pytest.raises(PostEnsembleError, match=cause):
        Ensemble(trio, selector=SelectorFile(Setting(("m1", "m2", "m3"), needs=needs), Consensus((1, 1, 1))))


def test_the_service(for_checkpoints, trio):
    require_extra("serve", "fastapi")
    with Ensemble(trio, pool_size=2, selector=for_checkpoints) as ensemble:
        lines = ensemble.candidates(SOURCES)
        expected = ensemble.select(lines, SOURCES)
    posted = [[dataclasses.asdict(each) for each in line] for line in lines]
    with serving("-model", *trio, "--pool_size", 2, "--selector", for_checkpoints) as server:
        _, [translated] = request(f"{server.url}/translate", [{"src": line} for line in SOURCES])
        _, selected = request(f"{server.url}/select", {"lines": posted, "sources": SOURCES})
        status, refusal = request(f"{server.url}/select", {"lines": posted})
        without_m3 = [[each for each in line if each["member"] != "m3"] for line in posted]
        partial, lacking = (
            request(f"{server.url}/select", {"lines": lines + without_m3 * 40, "sources": SOURCES * count})
            for lines, count in ((posted, 41), ([], 40))
        )
    assert [each["tgt"] for each in translated] == [each.text for each in expected]
    assert [(each["text"], each.get("runner_up")) for each in selected] == [
        (each.text, each.runner_up) for each in expected
    ]
    assert (partial[0], lacking[0]) == (200, 422)
    assert "needs m3" in lacking[1]["error"]
    assert status == 422
    assert "source" in refusal["error"]
