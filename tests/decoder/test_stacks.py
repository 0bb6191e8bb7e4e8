"""Our decoder on the pretend GPU: its waits, its stacks, and half precision."""

import itertools
from unittest import mock

import pytest
import torch

from onmt_postens import Ensemble
from onmt_postens.decoder.engine import Engine
from onmt_postens.decoder.scorer import BatchScorer
from onmt_postens.members.checkpoint.spec import CheckpointSpec
from tests.helpers import SOURCES, assert_refused, read_json_lines, write
from tests.models import TRANSFORMER, edited
from tests.pretend_gpu import pretend_gpu

KINDS = {"lstm": {"layers": 2}, "transformer": TRANSFORMER}


@pytest.fixture
def members(model, tmp_path):
    """`members(KIND, COUNT)` are checkpoints of one shape that disagree."""

    def shaken(content):
        for name, weight in (*content["model"].items(), *content["generator"].items()):
            if not name.endswith(".pe"):
                weight += 0.1 * torch.randn_like(weight)

    def make(kind, count):
        torch.manual_seed(0)
        return [
            edited(model(**KINDS[kind]), tmp_path / f"{kind}{number}.pt", shaken) for number in range(count)
        ]

    return make


@pytest.fixture
def candidates(translate, tmp_path):
    """Of a post-ensemble: their members and texts, and their log-probabilities."""

    def call(models, *flags):
        details = tmp_path / "details.jsonl"
        translate(models, "--post_ensemble", "--workers", 1, "-replace_unk", "--details", details, *flags)
        found = [each for line in read_json_lines(details) for each in line["candidates"]]
        return [(each["member"], each["text"]) for each in found], [each.get("log_prob") for each in found]

    return call


@pytest.fixture
def stack_sizes(monkeypatch):
    """Of each decoder that is loaded."""
    sizes, start = [], Engine.__init__

    def recorded(self, search, checkpoints, device):
        sizes.append(len(checkpoints))
        start(self, search, checkpoints, device)

    monkeypatch.setattr(Engine, "__init__", recorded)
    return sizes


@pytest.mark.parametrize(
    ("count", "flags"), [(1, ""), (10, "--post_ensemble --workers 1"), (10, "--runtime_ensemble EnsSum")]
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_step_waits_at_most_twice(members, translate, stack_sizes, monkeypatch, kind, count, flags):
    models, waits_before, step = members(kind, count), [], BatchScorer.step
    with pretend_gpu() as gpu:
        monkeypatch.setattr(
            BatchScorer, "step", lambda *given: waits_before.append(gpu.waits) or step(*given)
        )
        translate(models, *flags.split(), "-gpu", 0, "-replace_unk", "-n_best", 2, "-min_length", 2)
    assert stack_sizes == [count] and len(waits_before) > 5
    waits = {after - before for before, after in itertools.pairwise(waits_before)}
    assert waits == ({1} if kind == "lstm" else {1, 2})


@pytest.mark.parametrize("kind", KINDS)
def test_ten_stacked_members_write_what_each_does_alone(members, candidates, stack_sizes, kind):
    models = members(kind, 10)
    texts, log_probs = candidates(models, "--pool_size", 2)
    with pretend_gpu():
        assert candidates(models, "--pool_size", 2, "-gpu", 0) == (texts, pytest.approx(log_probs, abs=1e-4))
    assert stack_sizes == [1] * 10 + [10]
    assert len({text for _, text in texts}) > 5 * len(SOURCES)


def test_only_members_of_one_shape_and_one_vocabulary_are_stacked(members, candidates, stack_sizes, tmp_path):
    first, second = members("lstm", 2)
    renamed = edited(
        first,
        tmp_path / "renamed.pt",
        lambda content: content["vocab"]["tgt"].append(content["vocab"]["tgt"].pop(6)),
    )
    models = [first, *members("transformer", 3), renamed, second]
    with pretend_gpu():
        texts, _ = candidates(models, "-gpu", 0)
    assert sorted(stack_sizes) == [1, 2, 3]
    assert texts == candidates(models)[0]


def test_a_stack_that_fails_is_decoded_one_by_one(members, candidates, translate, tmp_path):
    well = members("lstm", 2)
    diverged = edited(
        well[0], tmp_path / "nan.pt", lambda content: content["generator"]["bias"].fill_(torch.nan)
    )
    with pretend_gpu():
        texts, _ = candidates([*well, diverged], "-gpu", 0, "--min_members", 2)
    assert "member nan" in translate.result.err
    assert texts == candidates(well)[0]


@pytest.fixture
def small_gpu(monkeypatch):
    """Stacks load on it, and then run out of memory. It lists what is loaded and closed, in order."""
    events, load = [], CheckpointSpec.load

    def loaded(spec, device):
        events.append(spec.name)
        member = load(spec, device)
        member.close = lambda: events.append(f"closed {spec.name}")
        if spec.stacked_members:
            member.translate = mock.Mock(side_effect=torch.cuda.OutOfMemoryError)
        return member

    monkeypatch.setattr(CheckpointSpec, "load", loaded)
    return events


def test_after_a_stack_has_failed_no_member_is_loaded_for_each_chunk(
    members, candidates, small_gpu, monkeypatch
):
    models = members("lstm", 2)
    monkeypatch.setattr("onmt_postens.cli.translate_plan.CHUNK_LINES", 2)
    with pretend_gpu():
        texts, _ = candidates(models, "-gpu", 0)
    assert small_gpu.count("lstm0 + lstm1") == 1 and small_gpu.count("lstm0") == 2
    assert texts == candidates(models)[0]


def test_an_ensemble_frees_a_stack_that_has_failed(members, small_gpu):
    with pretend_gpu(), Ensemble(members("lstm", 2), devices=["cuda:0"], workers=1) as ensemble:
        assert ensemble.translate(SOURCES) == ensemble.translate(SOURCES)
        assert small_gpu == ["lstm0 + lstm1", "closed lstm0 + lstm1", "lstm0", "lstm1"]


def test_an_overflow_in_half_precision_is_not_blamed_on_training(model, command, tmp_path):
    path = edited(model(), tmp_path / "a.pt", lambda content: content["generator"]["bias"][6].fill_(1e5))
    flags = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out", "-gpu", 0]
    with pretend_gpu():
        assert_refused(command("translate", "-model", path, *flags, "--speed", "fast"), "--speed exact")


def test_fast_is_half_precision(members, candidates):
    models = members("lstm", 3)
    exact, exact_log_probs = candidates(models)
    with pretend_gpu() as gpu:
        fast, log_probs = candidates(models, "-gpu", 0, "--speed", "fast")
    assert gpu.work["cuda:0", torch.float16] > 100
    shifts = [
        abs(a - b) for x, y, a, b in zip(exact, fast, exact_log_probs, log_probs, strict=True) if x == y and a
    ]
    assert len(shifts) > 0.7 * len(exact) and 1e-4 < max(shifts) < 0.05


@pytest.mark.parametrize(("speed", "saved"), [("exact", 2), ("fast", 4)])
def test_saved_fast_candidates_belong_to_their_kind_of_device(members, candidates, tmp_path, speed, saved):
    models, flags = members("lstm", 2), ["--speed", speed, "--candidates_dir", tmp_path / "saved"]
    candidates(models, *flags)
    with pretend_gpu(2):
        candidates(models, *flags, "-gpu", 0)
        candidates(models, *flags, "-gpu", 1)
    assert len(list(tmp_path.glob("saved/members/*"))) == saved
