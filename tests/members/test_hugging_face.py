import json
import sys

import pytest
import torch

from tests.helpers import assert_refused, read_json_lines, require_extra, write

pytestmark = pytest.mark.slow

PROMPTS = {"google-t5/t5-small": "summarize: {src}", "google/flan-t5-small": "Write a headline: {src}"}
LINES = [
    "The council approved a new housing plan on Monday after months of protests.",
    "",
    "Heavy rain closed two roads in the north.",
]


@pytest.fixture(autouse=True)
def extra():
    require_extra("hf", "transformers")


@torch.no_grad()
def generated(name, prompt):
    """The library's own text and log-probability for each line that is not blank."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer, network = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)
    for line in filter(None, LINES):
        inputs = tokenizer(prompt.format(src=line), return_tensors="pt")
        ids = network.generate(**inputs, num_beams=2, max_new_tokens=12)[:, 1:]
        yield (
            tokenizer.decode(ids[0], skip_special_tokens=True),
            -float(network(**inputs, labels=ids).loss) * ids.size(1),
        )


def test_two_models_beside_a_checkpoint(model, translate, tmp_path):
    entries = [f"- {{hf: {name}, prompt: '{prompt}', weight: 2}}" for name, prompt in PROMPTS.items()]
    flags = [
        "--members",
        write(tmp_path / "m.yaml", entries),
        "--details",
        tmp_path / "d",
        "--candidates_dir",
        tmp_path / "saved",
    ]
    flags += ["--post_ensemble", "-beam_size", 2, "-max_length", 12, "-max_length_ratio", 0]
    outputs = translate(model(), *flags, lines=LINES)
    _, *columns = zip(*(line["candidates"] for line in read_json_lines(tmp_path / "d")[::2]), strict=True)
    for column, (name, prompt) in zip(columns, PROMPTS.items(), strict=True):
        assert column[0]["member"] == name.partition("/")[2]
        for ours, (text, log_prob) in zip(column, generated(name, prompt), strict=True):
            assert (ours["text"], ours["log_prob"]) == (text.strip(), pytest.approx(log_prob, abs=1e-2))
    assert outputs[1] == ""
    assert translate(model(), *flags, lines=LINES) == outputs
    assert "reusing 3 saved chunks" in translate.result.err


def test_a_translation_is_whole_and_shows_what_the_model_cannot_write(translate, command, tmp_path):
    entry = {"hf": "google-t5/t5-small", "prompt": "translate English to French: {src}"}
    flags = ["--post_ensemble", "--details", tmp_path / "d", "--members", tmp_path / "m.yaml"]
    write(tmp_path / "m.yaml", [json.dumps([entry])])
    lines = ["Unemployment fell sharply last year.", "The price is < 9.", "Łódź is a city."]
    whole, less, city = translate([], *flags, lines=lines)
    assert whole.endswith("dernier.") and "⁇ 9" in less and city.startswith("⁇ód⁇")
    assert "cut off" not in translate.result.err

    (cut,) = translate([], *flags, "-max_length_ratio", 1.25, lines=lines[:1])
    assert whole.startswith(cut) and cut != whole
    assert read_json_lines(tmp_path / "d")[0]["candidates"][0]["finish_reason"] == "length"

    lines = ["Yes.", "word " * 600]
    files = ["-src", write(tmp_path / "in", lines), "-output", tmp_path / "out"]
    assert_refused(command("translate", *flags, *files), "source line 2", "takes 512", "long_source: cut")
    write(tmp_path / "m.yaml", [json.dumps([entry | {"long_source": "cut", "max_length": 3}])])
    assert len(translate([], *flags, lines=lines)) == 2


def test_a_library_that_the_tokenizer_lacks_is_named(command, tmp_path, monkeypatch):
    from transformers import T5Config, T5ForConditionalGeneration

    monkeypatch.setitem(sys.modules, "fugashi", None)
    folder = tmp_path / "japanese"
    config = T5Config(vocab_size=8, d_model=8, d_ff=8, d_kv=4, num_layers=1, num_heads=1)
    T5ForConditionalGeneration(config).save_pretrained(folder)
    write(folder / "vocab.txt", ["[PAD]", "[UNK]"])
    tokenizer = {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab"}
    write(folder / "tokenizer_config.json", [json.dumps(tokenizer)])
    flags = ["--members", write(tmp_path / "m.yaml", ["- hf: japanese"]), "--post_ensemble"]
    result = command("translate", *flags, "-src", write(tmp_path / "in", LINES), "-output", tmp_path / "out")
    assert_refused(result, "cannot be loaded", "install fugashi")


def test_a_folder_serves_as_a_name_does(translate, command, tmp_path):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, BertConfig

    name = "google-t5/t5-small"
    for kind in (AutoModelForSeq2SeqLM, AutoTokenizer):
        kind.from_pretrained(name).save_pretrained(tmp_path / "local")
    flags = ["--post_ensemble", "-max_length", 6, "--members"]
    by_name, by_folder = (
        translate([], *flags, write(tmp_path / "m.yaml", [f"- hf: {place}"]), lines=LINES)
        for place in (name, "local")
    )
    assert by_folder == by_name
    BertConfig().save_pretrained(tmp_path / "encoder")
    write(tmp_path / "m.yaml", ["- hf: encoder"])
    files = ["-src", tmp_path / "source.txt", "-output", tmp_path / "out"]
    assert_refused(command("translate", *files, *flags, tmp_path / "m.yaml"), "must be sequence-to-sequence")
