#!/usr/bin/env python3
"""A Hugging Face sequence-to-sequence model in our search, beside `generate` and CTranslate2.

It counts CPU time on one thread, without loading. The model `marian` has OPUS-MT's size and random weights.
"""

import argparse
import functools
import itertools
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import ctranslate2
import tokenizers
import torch
import transformers

from onmt_postens import Ensemble
from onmt_postens.files.lines import one_line, read_lines
from onmt_postens.scorers.rouge import F, Rouge

SAMPLES, EPSILON = 32, 0.02
#: Each way's name, and what gives the first output for each line.
Way = tuple[str, Callable[[list[str]], list[str]]]


def write_marian(folder: Path, lines: list[str]) -> str:
    """It has the lines' words, among OPUS-MT's 58,101, and never ends a line by itself."""
    known = ["<unk>", "</s>", *sorted({word for line in lines for word in line.split()} - {"<unk>"})]
    words = [*known, *(f"<{number}>" for number in range(58_100 - len(known))), "<pad>"]
    inner = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>")
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {
        "unk_token": "<unk>",
        "eos_token": "</s>",
        "pad_token": "<pad>",
        "model_input_names": ["input_ids", "attention_mask"],
    }
    transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **special).save_pretrained(folder)
    marks = {"pad_token_id": 58_100, "decoder_start_token_id": 58_100, "eos_token_id": 1}
    sizes = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    config = transformers.MarianConfig(
        d_model=512,
        activation_function="swish",
        scale_embedding=True,
        forced_eos_token_id=1,
        init_std=0.05,
        **marks,
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
    )
    torch.manual_seed(0)
    model = transformers.MarianMTModel(config)
    model.generation_config.update(
        bad_words_ids=[[58_100]], renormalize_logits=True, _from_model_config=False
    )
    model.save_pretrained(folder)
    return str(folder)


def ways(options: argparse.Namespace, beam: int, converted: Path) -> Iterator[Way]:
    """A `beam` of 0 samples. CTranslate2 has no epsilon, so it takes the top 50, which that implies."""
    tokenizer, cap = transformers.AutoTokenizer.from_pretrained(options.model), options.max_length
    count = 1 if beam else SAMPLES

    def generate(model: transformers.PreTrainedModel, lines: list[str]) -> list[str]:
        search = {"num_beams": beam or 1, "length_penalty": 1.0, "min_length": 0, "max_new_tokens": cap}
        if not beam:
            search |= {
                "do_sample": True,
                "top_k": 0,
                "epsilon_cutoff": EPSILON,
                "num_return_sequences": count,
            }
        texts = [options.prompt + line for line in lines]
        order = sorted(range(len(lines)), key=lambda at: len(tokenizer.encode(texts[at])))
        size, found = 16 if beam else 4, {}
        for batch in (order[start : start + size] for start in range(0, len(order), size)):
            inputs = tokenizer([texts[at] for at in batch], padding=True, return_tensors="pt")
            outputs = model.generate(**inputs, **search)[::count]
            found |= dict(zip(batch, tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True))
        return [one_line(found[at]) for at in range(len(lines))]

    def translate(translator: ctranslate2.Translator, lines: list[str]) -> list[str]:
        stored = transformers.GenerationConfig.from_pretrained(options.model)
        results = translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(tokenizer.encode(options.prompt + line)) for line in lines],
            max_batch_size=32 if beam else 8,
            max_decoding_length=cap,
            no_repeat_ngram_size=stored.no_repeat_ngram_size or 0,
            **{"beam_size": beam} if beam else {"beam_size": 1, "num_hypotheses": count, "sampling_topk": 50},
        )
        ids = [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in results]
        return list(map(one_line, tokenizer.batch_decode(ids, skip_special_tokens=True)))

    if "generate" in options.ways:
        yield (
            "generate",
            functools.partial(generate, transformers.AutoModelForSeq2SeqLM.from_pretrained(options.model)),
        )
    for kind in ("float32", "int8") if "ctranslate2" in options.ways else ():
        if not converted.exists():
            ctranslate2.converters.TransformersConverter(options.model).convert(str(converted))
        translator = ctranslate2.Translator(str(converted), compute_type=kind, intra_threads=1)
        yield f"CTranslate2, {kind}", functools.partial(translate, translator)
    search = {"beam_size": beam} if beam else {"pool_size": count, "epsilon_cutoff": EPSILON, "seed": 1}
    for speed in filter(options.ways.__contains__, ("exact", "fast")):
        settings = {"prompt": options.prompt + "{src}", "max_length": cap, "speed": speed, "workers": 1}
        with Ensemble(f"hf:{options.model}", **settings, **search) as ours:
            # `generate`'s text leaves out the unknown token.
            yield (
                speed,
                lambda lines, ours=ours: [each[0].text.replace("⁇", "") for each in ours.candidates(lines)],
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a name on the hub, a folder, or marian")
    parser.add_argument("--src", type=Path, required=True)
    parser.add_argument("--ref", type=Path, help="adds ROUGE-1")
    parser.add_argument("--prompt", default="", help="goes before each line")
    parser.add_argument("--lines", type=int, default=64)
    parser.add_argument("--max_length", type=int, default=32)
    parser.add_argument("--beams", type=int, nargs="+", default=[5, 0], help="0 stands for 32 samples")
    parser.add_argument("--ways", nargs="+", default=["generate", "ctranslate2", "exact", "fast"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.getLogger("onmt_postens").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()
    lines = list(itertools.islice(read_lines(options.src), options.lines))
    with tempfile.TemporaryDirectory() as folder:
        if options.model == "marian":
            options.model = write_marian(Path(folder, "marian"), lines)
        for beam in options.beams:
            print(f"\n{f'Beam {beam}' if beam else f'{SAMPLES} samples'}, {len(lines)} lines")
            first = None
            for name, way in ways(options, beam, Path(folder, "converted")):
                way(["A short line"])
                started = time.process_time()
                texts = way(lines)
                seconds = time.process_time() - started
                first = first or (seconds, texts)
                row = f"  {name:<22}{1000 * seconds / len(lines):8.0f} ms a line {first[0] / seconds:6.1f}x"
                if beam:
                    same = sum(a.split() == b.split() for a, b in zip(texts, first[1], strict=True))
                    row += f" {same:5} lines the same"
                if options.ref and beam:
                    rouge = Rouge([list(read_lines(options.ref))[: len(lines)]])
                    row += f"  ROUGE-1 {100 * rouge.score(texts)[:, 0, F].mean():.2f}"
                print(row, flush=True)


if __name__ == "__main__":
    main()
