"""The scorers that run a model, against transformers, bert-score and unbabel-comet called plainly."""

import functools
import importlib.util
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import onmt_postens
from onmt_postens.errors import InputError
from onmt_postens.scorers.bertscore_layers import tuned_layer
from onmt_postens.selection.kernels.named import NamedUtility
from tests.helpers import (
    PROJECT,
    WORDS,
    assert_refused,
    read,
    require_extra,
    unavailable,
    write,
    write_systems,
)

CONTEXT = 40
MARKS = ["<s>", "<pad>", "</s>", "<unk>", "<user>", "<assistant>"]
TEMPLATE = (
    "<s>{% for m in messages %}<{{ m.role }}> {{ m.content }} </s>{% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
SIZES = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 16}
SHAPES = {
    "Bart": {"d_model": 16, "init_std": 0.4}
    | {
        f"{side}_{size}": 2
        for side in ("encoder", "decoder")
        for size in ("layers", "attention_heads", "ffn_dim")
    },
    "T5": {
        "d_model": 16,
        "d_kv": 8,
        "d_ff": 16,
        "num_layers": 2,
        "num_heads": 2,
        "decoder_start_token_id": 1,
    },
}


def sentence(seed, length):
    return " ".join(np.random.default_rng(seed).choice(WORDS, length))


SOURCES = [sentence(line, 3 + 4 * line) for line in range(3)]
#: Each line has a repeat, and a text that the other lines have too.
LINES = [
    [sentence(10 * line + size, size) for size in (7, 1, 12, 7, 4)] + [sentence(99, 5)] for line in range(3)
]


@pytest.fixture(autouse=True)
def _new_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONMT_POSTENS_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def library():
    require_extra("hf", "transformers")
    return importlib.import_module("transformers")


@pytest.fixture(scope="module")
def tiny(library, tmp_path_factory):
    """`tiny(FAMILY, HEAD)` is a random model's folder, the model and its tokenizer."""
    import tokenizers

    @functools.cache
    def build(family, head="", template=None, labels=("score",)):
        words = {word: number for number, word in enumerate([*MARKS, *dict.fromkeys(WORDS)])}
        inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "<unk>"))
        inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        inner.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 0))
        inner.add_special_tokens(MARKS)
        tokenizer = library.PreTrainedTokenizerFast(
            tokenizer_object=inner,
            chat_template=template,
            model_max_length=CONTEXT,
            model_input_names=["input_ids", "attention_mask", *["token_type_ids"] * (family == "Bert")],
            **dict.fromkeys(["bos_token", "cls_token"], "<s>"),
            **dict.fromkeys(["eos_token", "sep_token"], "</s>"),
            pad_token="<pad>",
        )
        config = getattr(library, f"{family}Config")(
            **SHAPES.get(family, SIZES | {"initializer_range": 0.4}),
            bos_token_id=0,
            pad_token_id=1,
            eos_token_id=2,
            vocab_size=len(words),
            max_position_embeddings=CONTEXT + 2,
            id2label=dict(enumerate(labels)),
        )
        torch.manual_seed(1)
        model = getattr(library, f"AutoModel{head}").from_config(config).eval()
        folder = tmp_path_factory.mktemp("model")
        for part in (model, tokenizer):
            part.save_pretrained(folder)
        return folder, model, tokenizer

    return build


@pytest.fixture
def packages(library, monkeypatch):
    folder = Path(os.environ.get("ONMT_POSTENS_METRICS", PROJECT / ".venv-metrics"))
    if not (folder / ".installed").exists():
        unavailable(f"needs bert-score and unbabel-comet in {folder}: run scripts/install_metrics.sh")
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])


def utility(spec, lines=LINES, sources=SOURCES, **options):
    return np.array(NamedUtility(spec, options)(lines, sources))


def each(score, lines=LINES, sources=SOURCES):
    with torch.no_grad():
        pairs = zip(lines, sources or [None] * len(lines), strict=True)
        return np.array([[float(score(source, text)) for text in texts] for texts, source in pairs])


@pytest.mark.parametrize("family", ["Bart", "T5"])
def test_likelihood_is_the_librarys_loss(tiny, family):
    folder, model, tokenizer = tiny(family, "ForSeq2SeqLM")
    lines = [*LINES, ["", sentence(1, 99), *(sentence(seed, 30) for seed in range(4))]]
    sources = [*SOURCES, sentence(2, 99)]

    def score(source, text):
        return -model(**tokenizer(source, text_target=text, truncation=True, return_tensors="pt")).loss

    expected = each(score, lines, sources)
    assert utility(f"likelihood={folder}", lines, sources) == pytest.approx(expected, abs=1e-4)
    assert utility(f"likelihood={folder}", lines, sources, speed="fast") == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(
    ("template", "sources", "prompt"),
    [(None, None, "<s>"), (None, SOURCES, "<s> {}"), (TEMPLATE, SOURCES, "<s><user> {} </s><assistant>")],
)
def test_a_causal_model_scores_only_the_text(tiny, template, sources, prompt):
    folder, model, tokenizer = tiny("Llama", "ForCausalLM", template)

    def score(source, text):
        before, own = tokenizer([prompt.format(source), text], add_special_tokens=False)["input_ids"]
        return -model(torch.tensor([before + own]), labels=torch.tensor([[-100] * len(before) + own])).loss

    expected = each(score, sources=sources)
    assert utility(f"likelihood={folder}", sources=sources) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "head"), [("likelihood", "CausalLM"), ("classifier", "SequenceClassification")]
)
@pytest.mark.parametrize("template", [None, TEMPLATE])
def test_what_is_too_long_loses_its_end(tiny, name, head, template):
    folder, long = tiny("Llama", f"For{head}", template)[0], sentence(1, CONTEXT)
    texts = [long, f"{long} {long}", "", WORDS[0]]
    found = utility(f"{name}={folder}", [texts, texts], [f"{long} {long} {word}" for word in WORDS[:2]])
    assert found[0] == pytest.approx(found[1], abs=1e-4) and found[0, 0] == pytest.approx(
        found[0, 1], abs=1e-4
    )
    assert len(set(found[0, 1:].round(4))) == 3


@pytest.mark.parametrize("sources", [SOURCES, None])
@pytest.mark.parametrize(
    ("labels", "good"),
    [(("score",), None), (("no", "ENTAILMENT", "neutral"), 1), (("LABEL_0", "LABEL_1"), 1)],
)
def test_a_classifier_gives_its_score_or_its_good_label(tiny, labels, good, sources):
    folder, model, tokenizer = tiny("Bert", "ForSequenceClassification", None, labels)

    def score(source, text):
        [logits] = model(**tokenizer(*filter(None, [source, text]), return_tensors="pt")).logits
        return logits if good is None else logits.softmax(0)[good]

    expected = each(score, sources=sources)
    assert utility(f"classifier={folder}", sources=sources) == pytest.approx(expected, abs=1e-4)


def test_a_reward_model_reads_a_chat(tiny):
    folder, model, tokenizer = tiny("Llama", "ForSequenceClassification", TEMPLATE)

    def score(source, text):
        chat = [{"role": "user", "content": source}, {"role": "assistant", "content": text}]
        return model(tokenizer.apply_chat_template(chat, return_tensors="pt")).logits

    assert utility(f"classifier={folder}") == pytest.approx(each(score), abs=1e-4)


def package_pairs(texts, model, layers):
    import bert_score

    pairs = [text for text in texts for _ in texts], texts * len(texts)
    # In a larger batch, its padding would win over a negative cosine.
    _, _, scores = bert_score.score(*pairs, model_type=str(model), num_layers=layers, batch_size=1)
    return scores.view(len(texts), -1).numpy()


@pytest.mark.parametrize(("name", "layers"), [("unknown", 3), ("bert_uncased_L-2_H-768_A-12", 2)])
def test_bertscore_is_the_packages(tiny, packages, tmp_path, monkeypatch, name, layers):
    monkeypatch.chdir(tmp_path)  # The package looks for "t5" in the whole path.
    shutil.copytree(tiny("Bert")[0], name)
    expected = np.array([package_pairs(texts, name, layers) for texts in LINES])
    assert utility(f"bertscore={name}", sources=None) == pytest.approx(expected, abs=1e-5)
    assert utility(f"bertscore={name}", speed="fast") == pytest.approx(expected, abs=0.05)
    references = {f"r{place}": [texts[place] for texts in LINES] for place in (1, 2)}
    scores = onmt_postens.score([texts[0] for texts in LINES], references, metric=f"bertscore={name}")
    assert scores["bertscore"] == pytest.approx(100 * expected[:, 0, 1:3].max(1).mean(), abs=1e-3)


def test_every_layer_is_the_packages(packages):
    from bert_score.utils import model2layers

    for name, layer in model2layers.items():
        assert tuned_layer(name) == tuned_layer(name.split("/")[-1]) == tuned_layer(f"owner/{name}") == layer


def test_bertscore_encodes_each_text_once_however_the_work_is_cut(tiny, library, tmp_path, monkeypatch):
    spec, lines = f"bertscore={tiny('Bert')[0]}", [[*texts, ""] for texts in LINES]
    whole = utility(spec, lines)
    assert not whole[:, -1].any() and not whole[:, :, -1].any()
    rows, forward = [], library.BertModel.forward

    def counted(self, input_ids, **others):
        rows.extend(input_ids)
        return forward(self, input_ids, **others)

    monkeypatch.setattr(library.BertModel, "forward", counted)
    monkeypatch.setattr("onmt_postens.scorers.networks.paired._WINDOW_CHARACTERS", 1)
    monkeypatch.setattr("onmt_postens.scorers.networks.bertscore._MOST_CELLS", 1)
    monkeypatch.setenv("ONMT_POSTENS_CACHE", str(tmp_path / "other"))
    assert utility(spec, lines) == pytest.approx(whole, abs=1e-5)
    assert len(rows) == len({text for texts in lines for text in texts})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "layers"), [("distilbert/distilbert-base-uncased", 5), ("FacebookAI/roberta-base", 10)]
)
def test_bertscore_is_the_packages_on_real_models(packages, model, layers):
    texts = ["The cat sat on the mat.", " a cat was  sitting", "Ünï 中文 😀 <unk> </s> x", "", "word " * 600]
    expected = package_pairs(texts, model, layers)
    assert utility(f"bertscore={model}", [texts], None)[0] == pytest.approx(expected, abs=1e-4)
    assert utility(f"bertscore={model}", [texts], None, speed="fast")[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec", ["likelihood=google/flan-t5-small", "classifier=cross-encoder/ms-marco-MiniLM-L6-v2"]
)
def test_real_models_find_the_relevant_text(library, spec):
    texts = ["The council approved a housing plan.", "Heavy rain closed two roads.", "Police hold a man."]
    source = "Two roads were closed on Monday after heavy rain."
    assert onmt_postens.select(texts, source=source, utility=spec).text == texts[1]


@pytest.fixture
def comet(tiny, packages, tmp_path):
    """A tiny model's folder, as the package's trainer lays it out."""
    import pytorch_lightning
    from comet.models import RegressionMetric

    torch.manual_seed(1)
    model = RegressionMetric(pretrained_model=str(tiny("XLMRoberta")[0]), hidden_sizes=[8])
    settings = dict(model.hparams)
    (tmp_path / "comet" / "checkpoints").mkdir(parents=True)
    (tmp_path / "comet" / "hparams.yaml").write_text(yaml.safe_dump(settings))
    content = {"state_dict": model.state_dict(), "hyper_parameters": settings}
    content["pytorch-lightning_version"] = pytorch_lightning.__version__
    torch.save(content, tmp_path / "comet" / "checkpoints" / "model.ckpt")
    return tmp_path / "comet"


@pytest.mark.slow
def test_comet_is_the_packages(comet, command, tmp_path):
    from comet import load_from_checkpoint

    samples = [
        {"src": source, "mt": text, "ref": other}
        for texts, source in zip(LINES, SOURCES, strict=True)
        for text in texts
        for other in texts
    ]
    model = load_from_checkpoint(comet / "checkpoints" / "model.ckpt")
    expected = np.reshape(model.predict(samples, gpus=0, progress_bar=False, num_workers=0).scores, (3, 6, 6))
    assert utility(f"comet={comet}") == pytest.approx(expected, abs=1e-5)
    assert utility(f"comet={comet}", speed="fast") == pytest.approx(expected, abs=0.05)
    output, *references = write_systems(tmp_path, **dict(zip("abc", zip(*LINES, strict=True), strict=False)))
    flags = [output, "--ref", *references, "--metric", f"comet={comet}", "--json"]
    [found] = json.loads(command("score", *flags, "--src", write(tmp_path / "src", SOURCES)).out)
    assert found["comet"] == pytest.approx(100 * expected[:, 0, 1:3].mean(), abs=1e-3)
    assert_refused(command("score", *flags), "--src")


@pytest.mark.slow
def test_a_comet_checkpoint_runs_no_code_and_has_the_right_class(comet, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(comet / "checkpoints" / "model.ckpt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(Call()))
    with pytest.raises(InputError, match="would call"):
        utility(f"comet={comet}")
    assert not (tmp_path / "ran").exists()
    write(comet / "hparams.yaml", ["class_identifier: unified_metric"])
    with pytest.raises(InputError, match="unified_metric"):
        utility(f"comet={comet}")


@pytest.fixture
def files(tmp_path):
    """Flags for a pool with its references and sources."""
    *systems, reference = write_systems(tmp_path, **dict(zip("abcr", zip(*LINES, strict=True), strict=False)))
    return [*systems, "--src", write(tmp_path / "src", SOURCES), "--ref", reference]


@pytest.mark.parametrize("name", ["score", "compare"])
def test_a_metric_takes_the_sources_the_speed_and_the_device(tiny, files, command, name):
    spec = f"likelihood={tiny('Bart', 'ForSeq2SeqLM')[0]}"
    result = command(name, *files, "--metric", spec, "--speed", "fast", "--device", "cpu", "--json")
    assert result.status == 0 and "speed:fast" in result.out
    assert_refused(command(name, *files, "--metric", spec, "--device", "99"), "cuda:99")


def test_score_checks_its_sources_and_options(tiny, files, command, tmp_path):
    spec = f"likelihood={tiny('Bart', 'ForSeq2SeqLM')[0]}"
    expected = 100 * utility(spec)[:, 0].mean()
    assert json.loads(command("score", *files, "--metric", spec, "--json").out)[0][
        "likelihood"
    ] == pytest.approx(expected)
    outputs, references = read(files[0]), read(files[-1])
    scores = onmt_postens.score(outputs, references, sources=SOURCES, metric=spec)
    assert scores["likelihood"] == pytest.approx(expected)
    assert_refused(command("score", *files, "--speed", "fast"), "--speed", "--metric")
    write(tmp_path / "src", SOURCES[:2])
    assert_refused(command("score", *files, "--metric", spec), "src has 2 lines")


def test_a_rerun_loads_no_model_unless_its_files_changed(tiny, files, command, tmp_path):
    folder = shutil.copytree(tiny("Bart", "ForSeq2SeqLM")[0], tmp_path / "model")
    words = ["select", *map(str, files[:-2]), "--utility", f"likelihood={folder}"]
    first = command(*words).out
    script = (
        f"import sys, onmt_postens.cli.main as m; m.run({words}); assert 'transformers' not in sys.modules"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout
        == first
    )
    (folder / "model.safetensors").write_bytes(b"cut off")
    assert_refused(command(*words), "cannot be loaded")


def test_mistakes_are_named(tiny, files, command, tmp_path, monkeypatch):
    def select(spec):
        return command("select", *files[:3], "--utility", spec)

    encoder = shutil.copytree(tiny("Bert")[0], tmp_path / "encoder")
    assert_refused(select(f"classifier={encoder}"), "is no classifier")
    assert_refused(select(f"likelihood={encoder}"), "writes no text")
    assert_refused(select(f"likelihood={tiny('Bart', 'ForSeq2SeqLM')[0]}"), "--src")
    assert_refused(select(f"bertscore={tmp_path}"), "has no config.json")
    assert_refused(select("bertscore=./no/such/folder"), "is no folder")
    write(encoder / "tokenizer_config.json", ['{"trust_remote_code": true}'])
    assert_refused(select(f"bertscore={encoder}"), "own code")
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setitem(sys.modules, "comet", None)
    assert_refused(select("bertscore=roberta-base"), "pip install 'onmt_postens[hf]'")
    assert_refused(select("comet=Unbabel/wmt22-comet-da"), "pip install 'onmt_postens[comet]'")
