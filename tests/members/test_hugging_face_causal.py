"""Causal models against the library's plain `generate` and forward pass, one line at a time."""

import functools
import json

import pytest
import torch

from onmt_postens import Ensemble, PostEnsembleError
from tests.helpers import WORDS, random_lines, read_json_lines, require_extra, write

LINES = random_lines(6, seed=3)
CAP, CONTEXT = 10, 64
#: Its end of turn is not the model's end mark, as in Gemma.
TEMPLATE = (
    "<s>{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """`tiny(FAMILY, template, **stored)` is the folder of a random model with no padding token."""
    require_extra("hf", "transformers")
    import tokenizers
    import transformers

    @functools.cache
    def build(family="Llama", template=TEMPLATE, **stored):
        marks = ["<s>", "</s>", "<unk>", "<system>", "<user>", "<assistant>", "<end>"]
        words = [*marks, "\n", ".\n", *WORDS[:14]]
        inner = tokenizers.Tokenizer(
            tokenizers.models.WordLevel(dict(zip(words, range(99), strict=False)), "<unk>")
        )
        inner.pre_tokenizer = tokenizers.pre_tokenizers.Split(" ", "removed")
        inner.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
        inner.add_special_tokens(marks)
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=inner, eos_token="</s>", unk_token="<unk>", chat_template=template
        )
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
        config = getattr(transformers, f"{family}Config")(
            vocab_size=len(words), max_position_embeddings=CONTEXT, initializer_range=0.4, **sizes
        )
        config.update({"bos_token_id": 0, "eos_token_id": 1, "tie_word_embeddings": False})
        torch.manual_seed(1)
        network = transformers.AutoModelForCausalLM.from_config(config)
        network.generation_config.update(**stored)
        folder = tmp_path_factory.mktemp("causal")
        for part in (network, tokenizer):
            part.save_pretrained(folder)
        return str(folder)

    return build


class Library:
    """The oracle. It is told the prompt as the model should see it, and the tokens that end an answer."""

    def __init__(self, name, ends):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.network = AutoModelForCausalLM.from_pretrained(name)
        self.ends = self.tokenizer.convert_tokens_to_ids(ends)

    @torch.no_grad()
    def answers(self, prompt, cap=CAP, first_line=False, **options):
        ids = self.tokenizer.encode(prompt, add_special_tokens=False, return_tensors="pt")
        options |= {"attention_mask": torch.ones_like(ids), "eos_token_id": self.ends, "pad_token_id": 0}
        found = []
        for output in self.network.generate(ids, max_new_tokens=cap, **options)[:, ids.size(1) :].tolist():
            for length in range(1, len(output) + 1):
                text = self.written(output[:length])
                if ended := output[length - 1] in self.ends or (first_line and "\n" in text):
                    break
            whole = torch.tensor([ids[0].tolist() + output[:length]])
            labels = whole.masked_fill(torch.arange(whole.size(1)) < ids.size(1), -100)
            log_prob = pytest.approx(-float(self.network(whole, labels=labels).loss) * length, abs=2e-3)
            text = text.partition("\n")[0] if first_line else text
            found.append((text.strip(), log_prob, length, None if ended else "length"))
        return found

    def written(self, ids):
        """Of the special tokens, only the unknown one shows."""
        hidden = set(self.tokenizer.added_tokens_decoder) - {self.tokenizer.unk_token_id}
        text = self.tokenizer.decode(
            [each for each in ids if each not in hidden], clean_up_tokenization_spaces=False
        )
        return text.replace("<unk>", "⁇").lstrip()


@pytest.fixture
def answers(tmp_path):
    """`answers(MODEL, lines, flags, **keys)` gives each line's candidates in the oracle's form."""

    def call(name, lines=LINES, flags=None, **keys):
        members = write(tmp_path / "m.yaml", [json.dumps([{"hf": name, "max_tokens": CAP} | keys])])
        with Ensemble(members=members, workers=1, **(flags or {})) as ensemble:
            call.candidates = ensemble.candidates(lines)
        return [
            [(each.text, each.log_prob, each.length, each.finish_reason) for each in line]
            for line in call.candidates
        ]

    return call


def chat(line):
    return f"<s><user>{line}<end>\n<assistant>"


def endings(found):
    return {reason for line in found for *_, reason in line}


@pytest.mark.parametrize("family", ["Llama", "GPT2"])
def test_a_batch_of_chats_is_answered_as_each_alone(tiny, answers, family):
    lines = random_lines(16, words=WORDS[:14])
    library = Library(tiny(family), ["</s>", "<end>"])
    found = answers(tiny(family), [*lines, " "], system="w1 w2", prompt="w3 {src} w4")
    prompts = [f"<s><system>w1 w2<end>\n<user>w3 {line} w4<end>\n<assistant>" for line in lines]
    assert found == [*map(library.answers, prompts), [("", 0, 0, None)]]
    assert endings(found[:-1]) == {None, "length"}
    assert found[:-1] != list(map(Library(tiny(family), ["</s>"]).answers, prompts))


@pytest.mark.parametrize(
    ("template", "keys"), [(None, {}), (TEMPLATE, {"api": "completions"})], ids=["base", "api"]
)
def test_without_a_template_an_answer_ends_with_its_line(tiny, answers, template, keys):
    name, lines = tiny("GPT2", template), random_lines(16, words=WORDS[:14])
    library = Library(name, ["</s>"])
    first_lines = [library.answers(f"<s>{line}", first_line=True) for line in lines]
    assert answers(name, lines, **keys) == first_lines
    whole = [library.answers(f"<s>{line}") for line in lines]
    assert answers(name, lines, stop=[], **keys) == whole != first_lines


def test_a_stop_text_may_span_tokens(tiny, answers):
    ((text, _, length, _),) = max(answers(tiny()), key=lambda line: len(line[0][0].split(" ")))
    stop = " ".join(text.split(" ")[2:4])
    line = LINES[[each[0].text for each in answers.candidates].index(text)]
    (((shorter, _, fewer, reason),),) = answers(tiny(), [line], stop=["never", stop])
    assert (shorter, reason) == (text.partition(stop)[0].strip(), None)
    assert fewer < length


def test_a_stored_penalty_does_not_see_the_padding(tiny, answers):
    name = tiny(repetition_penalty=3.0)
    library = Library(name, ["</s>", "<end>"])
    assert answers(name) == [library.answers(chat(line)) for line in LINES] != answers(tiny())


def test_a_beam_is_searched_only_if_the_entry_asks(tiny, answers, caplog):
    library = Library(tiny(), ["</s>", "<end>"])
    expected = [library.answers(chat(line), num_beams=3, num_return_sequences=2) for line in LINES]
    assert answers(tiny(), flags={"pool_size": 2}, beam_size=3) == expected
    assert answers(tiny(), flags={"beam_size": 3}) == [library.answers(chat(line)) for line in LINES]
    assert "does not follow -beam_size" in caplog.text


def test_the_hosts_limits_on_an_answer(tiny, answers):
    library = Library(tiny(), ["</s>", "<end>"])
    expected = [library.answers(chat(line), min_new_tokens=8, suppress_tokens=[2]) for line in LINES]
    assert answers(tiny(), min_length=8, ban_unk_token=True) == expected != answers(tiny())
    texts = [line[0][0].split() for line in answers(tiny(), min_length=CAP, block_ngram_repeat=1)]
    assert all(len(set(words)) == len(words) for words in texts)


@pytest.mark.parametrize(
    ("stored", "keys", "options"),
    [
        ({}, {}, {"top_k": 0}),
        ({}, {"temperature": 2, "top_p": 0.7}, {"top_k": 0, "temperature": 2.0, "top_p": 0.7}),
        ({}, {"epsilon_cutoff": 0.08}, {"top_k": 0, "epsilon_cutoff": 0.08}),
        ({"do_sample": True, "top_k": 3, "temperature": 0.5}, {}, {}),
    ],
)
def test_samples_are_the_librarys_from_the_same_seeds(tiny, answers, stored, keys, options):
    from onmt_postens.decoder.sampling import sample_seed

    name = tiny(**stored)
    library = Library(name, ["</s>", "<end>"])
    for line, found in zip(LINES, answers(name, samples=3, seed=5, **keys), strict=True):
        for rank, sample in enumerate(found):
            torch.manual_seed(sample_seed(5, 0, line, rank))
            assert [sample] == library.answers(chat(line), do_sample=True, **options)
    assert [(each.rank, each.sampled) for each in answers.candidates[0]] == [(0, True), (1, True), (2, True)]


def test_a_prompt_is_read_once_for_all_its_samples(tiny, answers, monkeypatch):
    read, embedded = [], torch.nn.Embedding.forward
    monkeypatch.setattr(
        torch.nn.Embedding, "forward", lambda self, ids: read.append(ids.numel()) or embedded(self, ids)
    )
    answers(tiny(), [" ".join(WORDS[:14] * 3)], samples=20, max_tokens=1)
    prompt = answers.candidates[0][0].prompt_tokens
    # Each sample reads the prompt's last token, to write and to be scored.
    assert sum(read) == prompt - 1 + 2 * 20


def test_samples_follow_the_seed_and_nothing_else(tiny, answers):
    first = answers(tiny(), samples=3, seed=0)
    assert answers(tiny(), LINES[::-2], samples=3, seed=0, batch_size=2) == first[::-2]
    assert answers(tiny(), flags={"pool_size": 2, "seed": 0}) == [line[:2] for line in first]
    assert answers(tiny(), samples=3, seed=1) != first
    assert answers(tiny(), samples=3) != answers(tiny(), samples=3)


def test_a_long_source_is_cut_only_if_allowed_and_the_prompt_is_kept(tiny, answers):
    name, words = tiny("GPT2"), WORDS[:14] * 9
    library = Library(name, ["</s>", "<end>"])
    lines, keys = (
        [LINES[0], " ".join(words)],
        {"prompt": "{src} w5", "max_tokens": 999, "min_length": CONTEXT},
    )
    with pytest.raises(PostEnsembleError, match="source line 2 has 132 tokens, and the model takes 48"):
        answers(name, lines, **keys)
    found = answers(name, lines, long_source="cut", **keys)
    # The prompt has six tokens of its own, and a quarter of the context is left for the answer.
    for line, own in zip([LINES[0].split(), words[: 48 - 6]], found, strict=True):
        room = CONTEXT - 6 - len(line)
        assert own == library.answers(chat(" ".join([*line, "w5"])), room, min_new_tokens=room)


def test_cut_off_answers_can_lose_their_vote(tiny, answers):
    kept = answers(tiny(), samples=4, seed=1)
    assert endings(kept) == {None, "length"}
    dropped = [[("", None, None, "length") if each[3] else each for each in line] for line in kept]
    assert answers(tiny(), samples=4, seed=1, cut_off="drop") == dropped


@pytest.mark.parametrize(
    ("template", "keys", "cause"),
    [
        (None, {"system": "w1"}, "system: needs a chat template"),
        (None, {"api": "chat"}, "no chat template"),
        ("{{ messages[-1].content }}", {"system": "w1"}, "leaves it out"),
        ("{{ raise_exception('No system role') }}", {"system": "w1"}, "No system role"),
        (TEMPLATE, {"prompt": "w1 " * CONTEXT}, "the prompt alone"),
        (TEMPLATE, {"samples": 2, "temperature": 0}, "would be the same"),
        (TEMPLATE, {"temperature": 1, "beam_size": 4}, "either searches or samples"),
        (TEMPLATE, {"max_length": 4}, "give only one"),
        (TEMPLATE, {"tgt_lang": "de"}, "no languages"),
        (TEMPLATE, {"temprature": 1}, "did you mean temperature"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_mistakes_are_named_before_any_line(tiny, answers, template, keys, cause):
    with pytest.raises(PostEnsembleError, match=cause):
        answers(tiny(template=template), [], **keys)


def test_beside_a_checkpoint_and_resumed(tiny, model, translate, tmp_path):
    entry = {"hf": tiny(), "name": "lm", "samples": 3, "seed": 1, "max_tokens": CAP}

    def run(lines, *flags, **keys):
        members = write(tmp_path / "m.yaml", [json.dumps([entry | keys, entry | {"name": "copy"}])])
        flags += ("--members", members, "--details", tmp_path / "d", "--post_ensemble", "--workers", 1)
        assert len(translate(model(), *flags, lines=lines)) == len(lines)
        return [line["candidates"] for line in read_json_lines(tmp_path / "d")]

    fresh, saving = run(LINES), ("--candidates_dir", tmp_path / "saved")
    assert "cut off" in translate.result.err
    assert [each["member"] for each in fresh[0]] == ["m1", *["lm"] * 3, *["copy"] * 3]
    assert [line[1]["text"] for line in fresh] != [line[4]["text"] for line in fresh]
    assert any("\n" in each["text"] for line in fresh for each in line)
    assert run(LINES, *saving) == run(LINES, *saving, batch_size=1) == fresh
    assert "reusing 3 saved chunks" in translate.result.err
    assert run(LINES, *saving, system="w1") != fresh
    assert "reusing 2 saved chunks" in translate.result.err


@pytest.mark.slow
def test_smollm2_answers_in_its_chat_template(answers):
    require_extra("hf", "transformers")
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    questions = ["What is the capital of France?", "Explain, at length, why the sky is blue by day."]
    turns = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
    found, library = answers(name, questions, system="Be brief."), Library(name, ["<|im_end|>"])
    assert found == [library.answers(turns.format(question)) for question in questions]
    assert "Paris" in found[0][0][0]
    assert endings(found) == {None, "length"}


@pytest.mark.slow
def test_distilgpt2_completes_one_line(answers):
    require_extra("hf", "transformers")
    name, prompt = "distilbert/distilgpt2", "France: Paris\nSpain: Madrid\n{src}:"
    lines = ["Italy", "The United States of America"]
    found, library = answers(name, lines, prompt=prompt), Library(name, ["<|endoftext|>"])
    assert found == [library.answers(prompt.format(src=line), first_line=True) for line in lines]
    assert None in endings(found)


def test_a_conversation_goes_through_the_template_and_its_tokens_are_counted(tiny, answers):
    turns = zip(("user", "assistant", "user"), WORDS, strict=False)
    found = answers(tiny(), [[{"role": role, "content": text} for role, text in turns]], system=WORDS[3])
    prompt = "<s><system>{3}<end>\n<user>{0}<end>\n<assistant>{1}<end>\n<user>{2}<end>\n<assistant>".format(
        *WORDS
    )
    library = Library(tiny(), ["</s>", "<end>"])
    assert found == [library.answers(prompt)]
    [[only]] = answers.candidates
    prompt_tokens = len(library.tokenizer.encode(prompt, add_special_tokens=False))
    assert (only.prompt_tokens, only.completion_tokens) == (prompt_tokens, only.length)
