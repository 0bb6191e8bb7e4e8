import dataclasses
import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
import yaml
from onmt.utils.optimizers import make_learning_rate_decay_fn

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.evaluation.draws import draw_members
from onmt_postens.host.summed_encoder import SummedEncoder
from onmt_postens.host.training import host_options, parse_options
from onmt_postens.training.families import bagging_sample, plan_family
from onmt_postens.training.recipe import read_options, read_recipe
from tests.helpers import (
    OURS,
    PROJECT,
    assert_refused,
    is_gone,
    kill,
    read,
    read_json_lines,
    wait_until,
    write,
)
from tests.models import forced

PAPER, DEMO = PROJECT / "configs/gigaword/train.yaml", PROJECT / "configs/demo/train.yaml"


@pytest.mark.parametrize(
    "config", [f"{preset}/{name}" for preset in ("demo", "small", "gigaword") for name in ("train", "lm")]
)
def test_the_host_knows_every_key_of_our_configs(config):
    options = read_options(PROJECT / f"configs/{config}.yaml")
    assert parse_options(options).train_steps == options["train_steps"]


@pytest.mark.parametrize("counted", [False, True])
def test_the_rate_halves_with_each_epoch_after_the_eighth(prepared, counted):
    options, epoch = read_options(PAPER), math.ceil(3_803_957 / 64)
    if counted:
        options, epoch = (
            plan_family("Random", read_recipe(PAPER, prepared), 1)[0].run.options,
            math.ceil(800 / 64),
        )
    parsed = parse_options(host_options(options, "cpu"))
    decay = make_learning_rate_decay_fn(parsed)
    assert (parsed.train_steps, parsed.save_checkpoint_steps) == (13 * epoch, epoch)
    for number, rate in enumerate([1] * 8 + [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]):
        first, last = number * epoch + 1, (number + 1) * epoch
        assert parsed.learning_rate * decay(first) == parsed.learning_rate * decay(last) == rate


@pytest.mark.slow
def test_stock_onmt_train_takes_steps_with_the_papers_config(prepared, tmp_path):
    data = shutil.copytree(prepared, tmp_path / "data/gigaword")
    for side in ("src", "tgt"):
        write(
            data / f"vocab.{side}",
            read(data / f"vocab.{side}") + [f"x{number}\t1" for number in range(60_000)],
        )
    write(tmp_path / "cpu.yaml", [line for line in read(PAPER) if not line.startswith("gpu_ranks")])
    flags = ["-config", "cpu.yaml", "-train_steps", "2", "-report_every", "1", "-bucket_size", "800"]
    done = subprocess.run(
        [Path(sys.executable).with_name("onmt_train"), *flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert len(re.findall(r"Step +\d/ +2;.*lr: 1\.0+; sents: +64", done.stderr)) == 2, done.stderr
    shapes = {
        name: tuple(each.shape)
        for name, each in open_checkpoint(tmp_path / "runs/gigaword/model_step_2.pt").tensors.items()
    }
    assert (
        shapes["generator.weight"]
        == shapes["encoder.embeddings.make_embedding.emb_luts.0.weight"]
        == (50_004, 500)
    )
    assert shapes["encoder.rnn.weight_hh_l1_reverse"] == (4 * 250, 250)
    assert shapes["decoder.rnn.layers.0.weight_ih"] == (4 * 500, 500 + 500)
    assert shapes["decoder.attn.linear_in.weight"] == (500, 500)
    assert round(sum(map(math.prod, shapes.values())) / 1e6, 1) == 83.8


def test_the_four_families(prepared):
    recipe = read_recipe(PAPER, prepared)
    assert len({member.run.options["seed"] for member in plan_family("Random", recipe)}) == 10
    assert [(member.run.name, member.epoch) for member in plan_family("Self", recipe)] == [
        ("seed01", n) for n in range(4, 14)
    ]
    keys = ("encoder_type", "brnn_merge", "layers", "hidden_size", "word_vec_size")
    assert {tuple(map(member.run.options.get, keys)) for member in plan_family("Hetero", recipe)} == {
        *(
            ("brnn", None, layers, hidden, size)
            for layers in (2, 3)
            for hidden in (250, 500)
            for size in (250, 500)
        ),
        ("brnn", "sum", 2, 500, 500),
        ("rnn", None, 2, 500, 500),
    }
    bags = plan_family("Bagging", recipe)
    assert {(member.run.epoch_steps, member.run.options["src_vocab"]) for member in bags} == {
        (640 // 64, str(prepared / "vocab.src"))
    }
    samples = {frozenset(bagging_sample(800, member.run.options["seed"])) for member in bags}
    assert [len(sample) for sample in samples] == [640] * 10


def test_an_epoch_counts_only_the_pairs_that_pass_the_filter(prepared):
    recipe = read_recipe(DEMO, prepared)
    recipe = dataclasses.replace(recipe, options=recipe.options | {"src_seq_length": 16})
    kept = sum(len(line.split()) <= 16 for line in read(prepared / "train.src"))
    assert 0 < kept < 700
    assert recipe.schedule()["valid_steps"] == math.ceil(kept / 32)


def test_draws_of_members():
    assert draw_members(8, 10, 5) == [tuple(range(8))]
    draws = draw_members(128, 10, 10)
    assert len({member for draw in draws for member in draw}) == 100
    assert draw_members(128, 10, 20)[:10] == draws


def test_the_summed_encoder_adds_its_directions():
    class Embeddings(torch.nn.Embedding):
        embedding_size = 6

        def forward(self, ids):
            return super().forward(ids[:, :, 0])

    encoder, ids = SummedEncoder("LSTM", True, 2, 2 * 5, 0.0, Embeddings(9, 6)), torch.arange(8).view(2, 4, 1)
    outputs, (hidden, _), _ = encoder(ids, torch.tensor([4, 4]))
    both, (states, _) = encoder.rnn(encoder.embeddings(ids))
    torch.testing.assert_close(outputs, both[:, :, :5] + both[:, :, 5:])
    torch.testing.assert_close(hidden[1], states[2] + states[3])


def test_lmrank_picks_what_the_language_model_finds_likeliest(model, trio, translate, tmp_path):
    path = model(global_attention="none", input_feed=0)
    translate(trio, "--post_ensemble", "LMRank", "--lm", path, "--details", tmp_path / "d")
    for line in read_json_lines(tmp_path / "d")[:4]:
        expected = [forced(path, "<unk>", each["text"])[0] for each in line["candidates"]]
        assert [each["score"] for each in line["candidates"]] == pytest.approx(expected, abs=1e-4)
        assert expected[line["winner"]] == max(expected)


def test_a_misspelt_key_is_an_error_before_anything_is_written(prepared, command, tmp_path):
    config = write(tmp_path / "c.yaml", [yaml.safe_dump(read_options(DEMO) | {"hiden_size": 8})])
    result = command("train", "-config", config, "--data", prepared, "--out", tmp_path / "out")
    assert_refused(result, "hiden_size", "did you mean `hidden_size`")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_killed_run_resumes_and_skips_what_is_finished(prepared, command, hold, tmp_path):
    flags = [
        "train",
        "-config",
        DEMO,
        "--data",
        prepared,
        "--out",
        tmp_path,
        "--members",
        "2",
        "--epochs",
        "8",
    ]
    # Held before it records its third epoch, when the checkpoint of the second is whole.
    with (
        hold.before("os.rename", "*/seed02/run.json", after=2),
        psutil.Popen([*OURS, *flags, "--workers", "1"], env=hold.environment) as run,
    ):
        try:
            hold.wait_for(1, run)
            children = run.children(recursive=True)
        finally:
            kill(run)
        wait_until(lambda: all(map(is_gone, children)))
    result = command(*flags)
    assert "seed02: resuming after epoch 2" in result.err
    assert "seed01" not in result.err
    assert re.search(r"seed02: epoch 3 of 8, loss \d\.\d\d; .* left", result.err)
    accuracy = json.loads((tmp_path / "Random/family.json").read_text())["validation_accuracy"]
    assert list(accuracy) == ["seed01", "seed02"]
    assert min(accuracy.values()) > 60
    assert_refused(command(*flags[:-1], "9"), "other settings")
