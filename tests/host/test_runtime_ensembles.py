"""EnsSum and EnsMul, against their formulas and their invariances."""

import contextlib
import json

import pytest
import torch

from onmt_postens.host.loading import load_model
from tests.helpers import SOURCES, write
from tests.host_defaults import like_the_host
from tests.models import TRANSFORMER, edited
from tests.pretend_gpu import pretend_gpu

translate = pytest.fixture(like_the_host)

pytestmark = pytest.mark.parametrize("rule", ["EnsSum", "EnsMul"])

KINDS = {
    "lstm": {},
    "transformer": TRANSFORMER,
    "copy": {"copy_attn": True},
    "copy-transformer": TRANSFORMER | {"copy_attn": True},
}


@torch.no_grad()
def next_word_probabilities(loaded, source, prefix):
    network, vocabs, _ = loaded
    source_ids = torch.tensor(vocabs["src"](source.split()))[None, :, None]
    ids = torch.tensor(vocabs["tgt"](["<s>", *prefix, "</s>"]))[None, :, None]
    return network.generator(network(source_ids, ids, torch.tensor([source_ids.size(1)]))[0][0, -1]).softmax(
        0
    )


@pytest.mark.parametrize(
    ("third", "weights", "engine"),
    [
        ("lstm", None, []),
        ("transformer", None, []),
        ("transformer", [1, 0, 4], []),
        ("lstm", [1, 5, 2], ["--engine", "host"]),
        ("lstm", [1, 5, 2], ["-gpu", 0]),  # It stacks the first and the third.
    ],
)
def test_greedy_search_follows_the_formula(model, translate, tmp_path, rule, third, weights, engine):
    paths = [model(1), model(2, layers=2), model(3, **KINDS[third])]
    flags = ["-beam_size", 1, "-max_length", 5, "-length_penalty", "none", "-with_score"]
    members = [load_model(path) for path in paths]
    shares = torch.tensor(weights or [1, 1, 1])[:, None] / sum(weights or [3])
    if weights:
        by_name = {path.stem: weight for path, weight in zip(paths, weights, strict=True)}
        flags += ["--weights", write(tmp_path / "w.json", [json.dumps({"version": 1, "weights": by_name})])]
    with pretend_gpu() if "-gpu" in engine else contextlib.nullcontext():
        lines = translate(paths, "--runtime_ensemble", rule, *flags, *engine)
    for source, line in zip(SOURCES, lines, strict=True):
        words, total = [], 0.0
        while len(words) < 5 and "</s>" not in words:
            each = torch.stack([next_word_probabilities(member, source, words) for member in members])
            joined = (shares * each).sum(0) if rule == "EnsSum" else (each**shares).prod(0)
            words.append(members[0].vocabs["tgt"].ids_to_tokens[joined.argmax()])
            total += float(joined.max().log())
        text, score = line.split("\t")
        assert text.split() == [word for word in words if word != "</s>"]
        assert float(score) == pytest.approx(total, abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_with_itself_is_that_model(model, translate, rule, kind):
    path, flags = model(**KINDS[kind]), ["-replace_unk", "-n_best", 2]
    alone = translate(path, *flags)
    assert translate([path] * 3, "--runtime_ensemble", rule, *flags) == alone
    assert translate([path] * 3, "--post_ensemble", "-replace_unk") == translate(path, "-replace_unk")


@pytest.mark.parametrize("engine", ["auto", "host"])
def test_a_constant_on_one_members_logits_changes_nothing(trio, translate, tmp_path, rule, engine):
    shifted = edited(trio[0], tmp_path / "up.pt", lambda content: content["generator"]["bias"].add_(6))
    flags = ["--runtime_ensemble", rule, "--engine", engine, "-n_best", 2]
    assert translate([shifted, *trio[1:]], *flags) == translate(trio, *flags)


def test_unlike_members_give_the_same_in_any_batch_and_order(model, translate, rule):
    paths = [model(seed, **options) for seed, options in enumerate(KINDS.values(), 1)]
    flags = ["--runtime_ensemble", rule, "-replace_unk", "-min_length", 2]
    together = translate(paths, *flags)
    assert translate(paths[::-1], *flags, "-batch_size", 1, lines=SOURCES[::-1]) == together[::-1]
    assert len(set(together)) > 4
