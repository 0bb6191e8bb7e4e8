"""Unlike models from the real onmt_train on the synthetic corpus, ensembled."""

import subprocess
import sys
from pathlib import Path

import pytest
import sentencepiece
import yaml

from onmt_postens import Ensemble, select
from onmt_postens.host.scoring import word_accuracy
from onmt_postens.scorers.rouge import F, Rouge
from onmt_postens.training.corpus import prepare_corpus
from onmt_postens.training.synthetic import write_synthetic_corpus
from tests.helpers import PROJECT, read, read_json_lines, write
from tests.models import TRANSFORMER

PIECES = {"transforms": ["sentencepiece"], "src_subword_model": "sp.model", "tgt_subword_model": "sp.model"}
CHANGES = {
    "transformer": TRANSFORMER | {"transformer_ff": 64, "learning_rate": 0.005, "train_steps": 200},
    # Its vocabulary lacks many words, which it can write only by copying.
    "copy": {"copy_attn": True, "src_vocab_size": 40, "tgt_vocab_size": 40},
    "pieces": PIECES | {"rnn_type": "GRU", "src_vocab": "pieces.vocab", "train_steps": 200},
    "lstm": {},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_synthetic_corpus(folder / "synthetic", test=30)
    data = prepare_corpus(folder / "synthetic", folder / "data/demo").folder
    text = iter(read(data / "lm.train.tgt"))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=text, model_prefix=folder / "sp", vocab_size=150, model_type="bpe", minloglevel=2
    )
    write(folder / "pieces.vocab", [f"{line.split()[0]}\t1" for line in read(folder / "sp.vocab")[3:]])
    for name, changes in CHANGES.items():
        config = yaml.safe_load((PROJECT / "configs/demo/train.yaml").read_text()) | changes
        steps = config["train_steps"]
        config |= {"save_model": name, "valid_steps": steps, "start_decay_steps": steps * 3 // 4}
        del config["data"]["corpus_1"]["transforms"]
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        with open(folder / f"{name}.log", "w") as log:
            command = [Path(sys.executable).with_name("onmt_train"), "-config", "config.yaml"]
            subprocess.run(command, cwd=folder, stderr=log, check=True)
        (folder / f"{name}_step_{steps}.pt").rename(folder / f"{name}.pt")
    members = [{"model": f"{name}.pt"} | (PIECES if name == "pieces" else {}) for name in CHANGES]
    members[0] |= {"name": "attention", "beam_size": 2}
    (folder / "members.yaml").write_text(yaml.safe_dump({"members": members}))
    return folder


def rouge1(folder, outputs):
    return Rouge([read(folder / "data/demo/test.tgt")]).score(outputs)[:, 0, F].mean()


def test_members_that_differ_in_everything_post_ensemble(folder, translate, tmp_path):
    sources, details = read(folder / "data/demo/test.src"), tmp_path / "details.jsonl"
    flags = ["--post_ensemble", "--members", folder / "members.yaml", "--details", details]
    outputs = translate([], *flags, lines=sources)
    lines = [
        {each["member"]: each["text"] for each in line["candidates"]} for line in read_json_lines(details)
    ]
    assert list(lines[0]) == ["attention", "copy", "pieces", "lstm"]
    assert outputs == [select(list(line.values())).text for line in lines]
    assert "▁" not in details.read_text()
    scores = [rouge1(folder, [line[name] for line in lines]) for name in lines[0]]
    assert min(scores) > 0.3
    assert rouge1(folder, outputs) > sum(scores) / len(scores)


def test_copy_attention_writes_words_that_it_was_never_taught(folder, translate):
    source = "the zookeeper on monday approved a new tax plan in the north after talks ."
    assert "zookeeper" in translate(folder / "copy.pt", lines=[source])[0]


@pytest.mark.parametrize("rule", ["EnsSum", "EnsMul"])
def test_a_transformer_and_an_lstm_search_together(folder, translate, rule):
    models, sources = [folder / "transformer.pt", folder / "lstm.pt"], read(folder / "data/demo/test.src")
    joint = rouge1(folder, translate(models, "--runtime_ensemble", rule, "-replace_unk", lines=sources))
    assert joint > min(rouge1(folder, translate(path, lines=sources)) for path in models) - 0.05 > 0.3


def test_a_subword_member_lends_its_embeddings_and_its_veto(folder):
    options = {key: str(folder / value) if "model" in key else value for key, value in PIECES.items()}
    with Ensemble([folder / "pieces.pt"], "PostCosE", pool_size=4, fuse=True, **options) as ensemble:
        assert rouge1(folder, ensemble.translate(read(folder / "data/demo/test.src"))) > 0.3


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_our_validation_accuracy_is_the_trainers(folder, name):
    logged = (folder / f"{name}.log").read_text().rpartition("Validation accuracy: ")[2].split()[0]
    pairs = list(zip(read(folder / "data/demo/valid.src"), read(folder / "data/demo/valid.tgt"), strict=True))
    assert word_accuracy(folder / f"{name}.pt", pairs) == pytest.approx(float(logged), abs=0.01)
