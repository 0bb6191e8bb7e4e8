"""The six public names, as a program written against eac4b42 uses them."""

import dataclasses
import inspect
import pickle
import re
from pathlib import Path

import pytest

import onmt_postens
from onmt_postens import Candidate, Ensemble, PostEnsembleError, Selection, select, select_many
from tests.compatibility.recorded import SYSTEMS, TRIO, assert_kept, cases, recorded
from tests.helpers import read, write
from tests.host_defaults import HOST_OPTIONS

pytestmark = pytest.mark.usefixtures("in_place")

NEEDED = inspect.Parameter.empty
CANDIDATE = {"text": NEEDED, "member": "", "log_prob": None, "rank": 0}
CANDIDATE |= {"length": None, "search_score": None, "lm_score": None}
SELECTION = {
    "text": NEEDED,
    "index": NEEDED,
    "scores": NEEDED,
    "agreement": None,
    "pieces": (),
    "vetoed": None,
}
RUNNING = {"members": None, "pool_size": None, "min_members": None, "workers": None, "devices": ("cpu",)}
LINES = [[Candidate(**each) for each in line] for line in recorded("select_lines")["lines"]]


def fields(selections):
    return [[getattr(each, name) for name in SELECTION] for each in selections]


def fits_an_ensemble(label):
    """Its weights must be its own members', its LMRank needs `lm`, and it has no `encoding`."""
    return not any(word in label for word in ("weights", "LMRank", "encoding"))


def test_the_six_names_are_exported():
    names = {"Candidate", "Ensemble", "PostEnsembleError", "Selection", "select", "select_many"}
    assert names <= set(onmt_postens.__all__)
    assert onmt_postens.__version__[0].isdigit()


@pytest.mark.parametrize(
    ("function", "in_order", "by_name"),
    [
        (select, {"candidates": NEEDED, "method": None}, {}),
        (select_many, {"lines": NEEDED, "method": None}, {}),
        (Candidate, CANDIDATE, {}),
        (Selection, SELECTION, {}),
        (Ensemble, {"models": (), "method": None}, RUNNING),
        (Ensemble.translate, {"self": NEEDED, "lines": NEEDED}, {}),
        (Ensemble.candidates, {"self": NEEDED, "lines": NEEDED}, {}),
        (Ensemble.select, {"self": NEEDED, "candidates": NEEDED, "sources": None}, {}),
        (Ensemble.close, {"self": NEEDED}, {}),
    ],
    ids=lambda value: getattr(value, "__qualname__", ""),
)
def test_parameters_keep_their_order_names_and_defaults(function, in_order, by_name):
    signature = inspect.signature(function)
    assert list(signature.bind(*in_order).arguments.items()) == [(name, name) for name in in_order]
    signature.bind(**in_order, **by_name)
    old = in_order | by_name
    assert {name: signature.parameters[name].default for name in old} == old


@pytest.mark.parametrize(("kind", "names"), [(Candidate, CANDIDATE), (Selection, SELECTION)])
def test_the_records_are_frozen_dataclasses_with_their_fields_in_order(kind, names):
    assert [field.name for field in dataclasses.fields(kind)][: len(names)] == list(names)
    record = kind(*names)
    assert [getattr(record, name) for name in names] == list(names)
    assert {record} == {pickle.loads(pickle.dumps(record))}
    assert dataclasses.replace(record, text="other") != record
    with pytest.raises(dataclasses.FrozenInstanceError):
        record.text = "other"


def test_a_selection_is_fused_if_it_has_pieces():
    assert [Selection("a", 0, (1, 1), pieces=pieces).fused for pieces in [(), (0, 1)]] == [False, True]


def is_tied(scores):
    """The earliest used to win."""
    return sum(score > max(scores) - 1e-9 for score in scores) > 1


def is_corrected(case, line, found):
    """Where eac4b42 chose wrongly. tests/selection holds the right values."""
    method, options = case["method"], case["options"]
    has_n_best = any(candidate.rank for candidate in line)
    if any(re.search(r"[^\w\s]", candidate.text) for candidate in line):  # Punctuation hid a word.
        return options.get("tokenizer", "default") == "default"
    if method == "MajVote":  # Each entry of an n-best list had a whole vote.
        return has_n_best and not options
    if options.get("kappa") == "banerjee":  # A large kappa let a text's own vote drown the others.
        return has_n_best
    if method == "LexRank":  # An outlier won a tie by coming first.
        return found.index != found.scores.index(max(found.scores))
    return False


def assert_selections_kept(selections, case):
    unfused = select_many(LINES, case["method"]) if case["options"].get("fuse") else selections
    rows = zip(LINES, selections, fields(selections), case["selections"], unfused, strict=True)
    for line, found, new, old, plain in rows:
        was = Selection(*old)
        # With --fuse, another member's whole text could replace the method's choice.
        was_overridden = case["options"].get("fuse") and not was.fused and was.index != plain.index
        if not was_overridden and not is_corrected(case, line, found):
            assert_kept(found.scores, was.scores)
            if not is_tied(found.scores):
                assert_kept(new, old)


@pytest.mark.parametrize("case", cases("select"))
def test_each_method_and_option_selects_as_it_did(case):
    found = select_many(iter(LINES), case["method"], **case["options"])
    assert_selections_kept(found, case)
    alone = select(LINES[1], case["method"], **case["options"])
    assert (type(alone), type(alone.scores), type(alone.pieces)) == (Selection, tuple, tuple)
    assert alone.scores == pytest.approx(found[1].scores, abs=1e-4)


@pytest.mark.parametrize("case", [each for each in cases("select") if fits_an_ensemble(each.id)])
def test_an_ensemble_takes_the_same_options_for_selection(case):
    with Ensemble(TRIO, case["method"], **case["options"]) as ensemble:
        assert_selections_kept(ensemble.select(LINES), case)


def test_options_may_be_paths_and_functions(tmp_path):
    def lengths(text, other):
        return len(text) + len(other)

    code = write(tmp_path / "own.py", ["def lengths(text, other):", "    return len(text) + len(other)"])
    for similarity in (lengths, f"{code}:lengths"):
        assert select(("a", "b c d", "a"), "PostCustom", similarity=similarity).index == 1
    line = [Candidate(read(Path(path))[1], Path(path).stem) for path in SYSTEMS]
    found, old = select(line, weights=Path("weights/chrf.json")), recorded("weights")["chrf"][1]
    assert_kept([{"score": score} for score in found.scores], old["candidates"])


@pytest.mark.parametrize("case", cases("ensemble"))
def test_an_ensemble_follows_each_option_as_it_did(case):
    sources = read(Path("text/source.txt"))[::2]
    options = HOST_OPTIONS | case["options"]
    with Ensemble(TRIO, case["method"], **options) as ensemble:
        lines = ensemble.candidates(sources)
        found = {
            "texts": [[each.text for each in line] for line in lines],
            "search_scores": [[each.search_score for each in line] for line in lines],
            "scores": [each.scores for each in ensemble.select(lines, sources)],
            "translations": ensemble.translate(sources),
        }
    old = dict(case["result"])
    for line, scores, new, was in zip(
        lines, found["scores"], found["translations"], old.pop("translations"), strict=True
    ):
        assert new == was or is_tied(scores) or any(each.finish_reason for each in line)
    assert_kept(found, old)


def test_an_ensemble_takes_one_path_any_iterable_and_a_second_close(caplog):
    ensemble = Ensemble(Path(TRIO[0]))
    assert any(record.name.split(".")[0] == "onmt_postens" for record in caplog.records)  # one is too few
    lines = ensemble.candidates(iter(["w1 w2"]))
    ((candidate,),), (selection,) = lines, ensemble.select(lines)
    assert (type(candidate), candidate.member, candidate.rank) == (Candidate, "m1", 0)
    assert (type(selection), [selection.text]) == (Selection, ensemble.translate(("w1 w2",)))
    ensemble.close()
    ensemble.close()
    with pytest.raises(ValueError, match="closed"):
        ensemble.translate(["w1"])


MISTAKES = {
    "no candidates": lambda: select([]),
    "one text": lambda: select("a b"),
    "no text": lambda: select_many([["a", None]]),
    "unknown method": lambda: select(["a"], "Best"),
    "runtime ensemble": lambda: select(["a"], "EnsSum"),
    "unused option": lambda: select(["a"], kappa=2),
    "bad value": lambda: select(["a"], "PostVmfB", kappa="much"),
    "missing field": lambda: select(["a", "b"], "MaxLik"),
    "missing option": lambda: select(["a"], "PostCosE"),
    "missing vectors": lambda: select(["a"], "PostCosE", embeddings="absent.txt"),
    "missing weights": lambda: select(["a"], weights="absent.json"),
    "missing sentence model": lambda: select(["a"], "PostSent", sentence_model="./absent"),
    "too few weights": lambda: select(["a", "b"], weights=[1]),
    "failing function": lambda: select(["a", "b"], "PostCustom", similarity=divmod),
    "no members": lambda: Ensemble(),
    "missing checkpoint": lambda: Ensemble(["absent.pt"]),
    "no checkpoint": lambda: Ensemble(["text/a.txt"]),
    "missing members": lambda: Ensemble(members="absent.yaml"),
    "unknown option": lambda: Ensemble(TRIO, beam_sise=2),
    "bad setting": lambda: Ensemble(TRIO, beam_size=0),
    "bad count": lambda: Ensemble(TRIO, workers=0),
    "bad device": lambda: Ensemble(TRIO, devices=["abacus"]),
    "too few members": lambda: Ensemble(TRIO, min_members=4),
    "one source": lambda: Ensemble(TRIO).translate("w1 w2"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_our_error_and_a_value_error(mistake):
    with pytest.raises(PostEnsembleError) as raised:
        MISTAKES[mistake]()
    assert isinstance(raised.value, ValueError)


def test_a_members_failure_is_our_error_and_a_runtime_error(scripted, tmp_path):
    scripted.script.append((500, {}))
    members = write(tmp_path / "m.yaml", [f"- {{url: '{scripted.url}', retries: 0}}"])
    with Ensemble(members=members) as ensemble, pytest.raises(PostEnsembleError) as raised:
        ensemble.translate(["a"])
    assert isinstance(raised.value, RuntimeError)
