"""A training config runs no code, and neither do the files that it names."""

import pytest
import torch
import yaml

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS
from onmt_postens.checkpoints.reader import open_checkpoint
from tests.helpers import PROJECT, assert_refused, write


@pytest.fixture
def train(command, prepared, tmp_path):
    def call(**changes):
        options = yaml.safe_load((PROJECT / "configs/demo/train.yaml").read_text()) | changes
        config = write(tmp_path / "train.yaml", [yaml.safe_dump(options)])
        flags = ["--data", prepared, "--out", tmp_path / "out", "--members", 1, "--epochs", 1]
        return command("train", "-config", config, *flags)

    yield call
    assert not (tmp_path / "ran").exists()


def test_tokeniser_arguments_are_not_run(train, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close() or {{}}"
    assert_refused(train(transforms=["onmt_tokenize"], tgt_onmttok_kwargs=code), "tgt_onmttok_kwargs")


@pytest.mark.slow
def test_word_vectors_are_read_and_not_unpickled(train, tmp_path):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    vectors = tmp_path / "vectors.pt"
    options = {"pre_word_vecs_enc": str(vectors), "freeze_word_vecs_enc": True}
    options |= {"share_embeddings": False, "share_decoder_embeddings": False}
    torch.save(Opens(), vectors)
    result = train(**options)
    assert result.status == 1 and "vectors.pt" in result.err

    torch.save(torch.full((1, 3), 0.25), vectors)  # The host spreads one row over every word.
    result = train(**options)
    assert result.status == 0, result.err
    weights = open_checkpoint(tmp_path / "out/Random/seed01.pt").weights(SOURCE_EMBEDDINGS)
    assert (weights[SOURCE_EMBEDDINGS][:, :3] == 0.25).all()
