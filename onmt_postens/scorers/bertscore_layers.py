"""The layer of each model that BERTScore's authors found closest to people's scores on WMT16."""

import os

_MODELS = {
    0: "bort",
    1: "bert_uncased_l-2_h-128_a-2 bert_uncased_l-2_h-256_a-4 bert_uncased_l-2_h-512_a-8 byt5-small",
    2: "bert_uncased_l-2_h-768_a-12 blenderbot-400m-distill tiny-mbart",
    3: """bert_uncased_l-4_h-128_a-2 bert_uncased_l-4_h-256_a-4 bert_uncased_l-4_h-512_a-8
        bert_uncased_l-4_h-768_a-12""",
    4: """bert-base-uncased-embedding-relative-key deberta-v3-small distilbert-base-turkish-cased
        distilbert-base-uncased-distilled-squad prophetnet-large-uncased""",
    5: """bert_uncased_l-6_h-128_a-2 bert_uncased_l-6_h-256_a-4 bert_uncased_l-6_h-512_a-8
        bert_uncased_l-6_h-768_a-12 distilbert-base-multilingual-cased distilbert-base-uncased
        distilroberta-base xlnet-base-cased""",
    6: "bart-base bert_uncased_l-8_h-512_a-8 led-base-16384 t5-small xlm-mlm-en-2048",
    7: """bert-base-uncased-embedding-relative-key-query bert_uncased_l-8_h-128_a-2
        bert_uncased_l-8_h-256_a-4 bert_uncased_l-8_h-768_a-12 blenderbot_small-90m
        longformer-base-4096 prophetnet-large-uncased-cnndm roberta-base-openai-detector
        xlnet-large-cased xprophetnet-large-wiki100-cased""",
    8: """albert-xxlarge-v1 albert-xxlarge-v2 bert-base-chinese bert_uncased_l-10_h-128_a-2
        bert_uncased_l-10_h-256_a-4 bert_uncased_l-10_h-768_a-12 bigbird-base-trivia-itc mpnet-base
        mt5-small pegasus-large scibert_scivocab_uncased spanbert-base-cased unsup-simcse-roberta-base""",
    9: """albert-base-v2 bart-large-xsum bert-base-cased-finetuned-mrpc bert-base-multilingual-cased
        bert-base-uncased bert_uncased_l-10_h-512_a-8 bert_uncased_l-12_h-768_a-12 bertweet-base
        conv-bert-medium-small deberta-base deberta-base-mnli deberta-v3-base
        electra-base-discriminator electra-small-generator scibert_basevocab_uncased
        scibert_scivocab_cased squeezebert-mnli squeezebert-mnli-headless squeezebert-uncased
        xlm-roberta-base""",
    10: """albert-base-v1 bart-large bart-large-cnn bert-base-turkish-cased bert_uncased_l-12_h-128_a-2
        bert_uncased_l-12_h-512_a-8 bigbird-roberta-base conv-bert-base conv-bert-small
        deberta-v2-xlarge deberta-v3-xsmall electra-base-generator finbert mdeberta-v3-base
        roberta-base sup-simcse-bert-base-uncased sup-simcse-roberta-base
        unsup-simcse-bert-base-uncased xlm-mlm-100-1280""",
    11: """bart-large-mnli bert_uncased_l-12_h-256_a-4 electra-small-discriminator mt5-base pegasus-xsum
        t5-base t5_paraphraser""",
    12: """deberta-v3-large mbart-large-50 mbart-large-50-many-to-many-mmt mbart-large-50-one-to-many-mmt
        mbart-large-cc25 mbart-large-en-ro t5_paraphrase_paws""",
    13: "albert-xlarge-v2 unsup-simcse-roberta-large",
    14: """albert-large-v2 bigbird-roberta-large electra-large-discriminator longformer-large-4096
        longformer-large-4096-finetuned-triviaqa""",
    15: "pegasus_paraphrase roberta-large-openai-detector",
    16: "albert-xlarge-v1 deberta-large sup-simcse-roberta-large",
    17: """albert-large-v1 byt5-base deberta-v2-xlarge-mnli roberta-large spanbert-large-cased
        xlm-roberta-large""",
    18: """bert-large-uncased deberta-large-mnli deberta-v3-large-mnli deberta-xlarge
        electra-large-generator sup-simcse-bert-large-uncased unsup-simcse-bert-large-uncased""",
    19: """bert-large-uncased-whole-word-masking-embedding-relative-key-query mt5-large
        roberta-large-mnli""",
    21: "deberta-v2-xxlarge",
    22: "deberta-v2-xxlarge-mnli",
    23: "t5-large",
    24: "mt5-xl",
    30: "byt5-large",
    40: "deberta-xlarge-mnli",
}


def tuned_layer(model: str) -> int | None:
    """By the last part of its name or folder, so with or without its owner."""
    name = os.path.basename(os.path.abspath(model)).lower()
    return next((layer for layer, names in _MODELS.items() if name in names.split()), None)
