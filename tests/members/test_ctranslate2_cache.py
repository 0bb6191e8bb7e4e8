"""A checkpoint's conversion for CTranslate2, and the cache that keeps it."""

import os
import shutil
import sys
from unittest import mock

import ctranslate2
import pytest
import torch

from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.members.checkpoint import conversion_cache
from onmt_postens.members.checkpoint.spec import CheckpointSpec
from tests.helpers import SOURCES, assert_refused, write
from tests.models import TRANSFORMER, edited
from tests.pretend_gpu import pretend_gpu

MATCHED = ["-length_penalty", "none"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONMT_POSTENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/ctranslate2"


@pytest.fixture
def converts(translate):
    """Whether this run had to convert. Its text must be the patched translator's."""

    def call(path):
        expected = translate(path, *MATCHED, "--engine", "host")
        assert translate(path, *MATCHED) == expected
        return "converting it" in translate.result.err

    return call


def test_the_cache_follows_the_content_and_not_the_name(model, converts, tmp_path):
    path = shutil.copy(model(**TRANSFORMER), tmp_path / "a.pt")
    assert converts(path)
    assert not converts(path)
    assert not converts(shutil.copy(path, tmp_path / "b.pt"))
    assert converts(shutil.copy(model(2, **TRANSFORMER), path))


def test_a_damaged_conversion_costs_no_line_and_is_made_anew(model, converts, translate, cache):
    converts(model(**TRANSFORMER))
    (weights,) = cache.glob("*/model.bin")
    os.truncate(weights, 500)
    assert converts(model(**TRANSFORMER))
    assert "our own decoder" not in translate.result.err
    assert not converts(model(**TRANSFORMER))


def test_a_cache_that_cannot_be_written_costs_no_line(model, converts, translate, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert converts(model(**TRANSFORMER))
    assert "ONMT_POSTENS_CACHE" in translate.result.err and "our own decoder" not in translate.result.err


def test_the_longest_unused_conversion_makes_room(model, converts, cache, monkeypatch):
    first, second, third = (model(seed, **TRANSFORMER) for seed in (1, 2, 3))
    assert [converts(first), converts(second), converts(first)] == [True, True, False]
    (cache / "v2-en-de").mkdir()
    os.utime(cache / "v2-en-de", (0, 0))
    size = sum(file.stat().st_size for file in cache.glob("*/*.[bj]*"))
    monkeypatch.setattr("onmt_postens.members.checkpoint.conversion_cache.MOST_BYTES", size - 1)
    assert [converts(third), converts(first), converts(second)] == [True, False, True]
    assert (cache / "v2-en-de").exists()


def test_a_checkpoint_that_is_saved_over_meanwhile_is_not_kept(model, cache, command, tmp_path):
    path = edited(model(**TRANSFORMER), tmp_path / "a.pt", lambda _: None)
    write_folder = conversion_cache.write_folder

    def after_a_save(*arguments):
        edited(model(2, **TRANSFORMER), path, lambda _: None)
        write_folder(*arguments)

    flags = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out", *MATCHED]
    with mock.patch.object(conversion_cache, "write_folder", after_a_save):
        assert_refused(command("translate", "-model", path, *flags), "a.pt changed during the run")
    assert not any(cache.iterdir())


def test_our_decoder_takes_over_without_ctranslate2(model, converts, translate, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    assert not converts(model(**TRANSFORMER))
    assert "our own decoder runs" in translate.result.err


def test_a_diverged_transformer_is_named(model, command, tmp_path):
    path = edited(
        model(**TRANSFORMER),
        tmp_path / "nan.pt",
        lambda content: content["generator"]["bias"].fill_(torch.nan),
    )
    flags = ["-src", write(tmp_path / "in", SOURCES), "-output", tmp_path / "out", *MATCHED]
    assert_refused(command("translate", "-model", path, *flags), "nan.pt", "NaN")


@pytest.mark.parametrize(("speed", "weight_type"), [("exact", "float32"), ("fast", "int8")])
def test_the_device_is_passed_on(model, speed, weight_type):
    settings = DecodeSettings(length_penalty="none", speed=speed)
    spec = CheckpointSpec(name="a", checkpoints=(str(model(**TRANSFORMER)),), settings=settings)
    with pretend_gpu(4), mock.patch.object(ctranslate2, "Translator") as translator:
        spec.load("cuda:3")
    (folder,), options = translator.call_args
    assert (options["device"], options["device_index"]) == ("cuda", 3)
    assert ctranslate2.Translator(folder).compute_type.startswith(weight_type)


def test_our_decoder_takes_over_on_a_gpu_that_ctranslate2_cannot_use(model, translate, cache):
    expected = translate(model(**TRANSFORMER), *MATCHED)
    failure = RuntimeError("Library libcublas.so.12 is not found")
    with pretend_gpu() as gpu, mock.patch.object(ctranslate2, "Translator", side_effect=failure):
        assert translate(model(**TRANSFORMER), *MATCHED, "-gpu", 0) == expected
    assert "libcublas" in translate.result.err and gpu.work["cuda:0", torch.float32]
    assert any(cache.iterdir())
