"""Tiny Hugging Face sequence-to-sequence models with random weights, which share one tokenizer."""

import torch

from tests.helpers import WORDS

PAD, END, UNKNOWN, START = 1, 2, 3, 0
_BART = {
    "d_model": 16,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 20,
    "max_position_embeddings": 64,
    "forced_eos_token_id": None,
}
_T5 = {"d_model": 16, "d_kv": 6, "num_heads": 2, "d_ff": 24, "num_layers": 3, "num_decoder_layers": 2}
_T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 6}
_FORCED = {"forced_bos_token_id": START, "forced_eos_token_id": END}
#: Each one's class, config, and options of `generate` such as its published models store.
FAMILIES = {
    "t5": ("T5", _T5, {}),
    "flan-t5": ("T5", _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}, {}),
    "bart": ("Bart", _BART, _FORCED | {"early_stopping": True, "no_repeat_ngram_size": 3}),
    "mbart": (
        "MBart",
        _BART | {"scale_embedding": True},
        {"forced_eos_token_id": END, "early_stopping": "never"},
    ),
    "marian": (
        "Marian",
        _BART | {"scale_embedding": True, "activation_function": "swish"},
        {"bad_words_ids": [[PAD], [9]], "forced_eos_token_id": END, "renormalize_logits": True},
    ),
    # Its padding token has no position, which we do not copy: no trained model writes it.
    "m2m100": ("M2M100", _BART, {"forced_bos_token_id": 7, "suppress_tokens": [PAD]}),
    "pegasus": ("Pegasus", _BART, {}),
}


def write_model(folder, family, seed=0, words=WORDS, config=None, **stored):
    import tokenizers
    import transformers

    vocabulary = {word: number for number, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *words])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    inner.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", END)])
    marks = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **marks).save_pretrained(folder)

    name, sizes, usual = FAMILIES[family]
    ids = {"pad_token_id": PAD, "eos_token_id": END, "decoder_start_token_id": START if name == "T5" else END}
    torch.manual_seed(seed)
    network = transformers.AutoModelForSeq2SeqLM.from_config(
        getattr(transformers, f"{name}Config")(vocab_size=len(vocabulary), **ids, **sizes | (config or {}))
    )
    with torch.no_grad():
        for name, weight in network.state_dict().items():
            if not (family == "marian" and "positions" in name):  # Those are not saved.
                spread = 0.2 if weight.dim() == 1 else 1.5 * weight.size(1) ** -0.5
                weight.normal_(float("norm" in name and name.endswith("weight")), spread)
    network.generation_config = transformers.GenerationConfig(num_beams=4, **ids, **usual | stored)
    network.save_pretrained(folder)
    return str(folder)


class Library:
    """The oracle."""

    def __init__(self, folder):
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.network = AutoModelForSeq2SeqLM.from_pretrained(folder)

    def ids(self, line):
        return self.tokenizer.encode(line, return_tensors="pt")

    def text(self, words):
        hidden = set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id}
        return (
            self.tokenizer.decode([word for word in words if word not in hidden])
            .replace("<unk>", "⁇")
            .strip()
        )

    def generated(self, line, **options):
        """Each output's text, and its score if a beam found it."""
        found = self.network.generate(
            self.ids(line), output_scores=True, return_dict_in_generate=True, **options
        )
        scores = found.sequences_scores.tolist() if "sequences_scores" in found else [None]
        return list(zip(map(self.text, found.sequences[:, 1:].tolist()), scores, strict=True))

    @torch.no_grad()
    def log_probs(self, line, words):
        """[1 + words, vocabulary]: of each next word."""
        read = torch.tensor([[self.network.generation_config.decoder_start_token_id, *words]])
        return self.network(self.ids(line), decoder_input_ids=read).logits[0].log_softmax(1)
