"""Hugging Face sequence-to-sequence models in our own search, against the library's `generate`."""

import functools
import json
import math
import shutil
import statistics

import pytest
import torch

from onmt_postens import Ensemble, PostEnsembleError
from tests.helpers import WORDS, assert_refused, random_lines, require_extra, write
from tests.hugging_face_models import END, FAMILIES, Library, write_model
from tests.pretend_gpu import pretend_gpu

OURS = [family for family in FAMILIES if family != "pegasus"]
LINES = random_lines(8, seed=4)
CAP = 12


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    require_extra("hf", "transformers")
    return functools.cache(
        lambda family, seed=0, **options: write_model(
            tmp_path_factory.mktemp("hf") / f"{family}-{seed}", family, seed, **options
        )
    )


def candidates(models, method=None, lines=LINES, **options):
    with Ensemble(models, method, workers=1, **{"max_length": CAP} | options) as ensemble:
        return ensemble.candidates(lines)


def scored(found):
    return [[(each.text, pytest.approx(each.search_score, abs=2e-4)) for each in line] for line in found]


@pytest.mark.parametrize("family", OURS)
def test_greedy_and_beam_search_are_generates(tiny, monkeypatch, family):
    library, folder = Library(tiny(family)), tiny(family)
    generated = functools.partial(library.generated, max_new_tokens=CAP)
    greedy = [generated(line, num_beams=1)[0][0] for line in LINES]
    best = [generated(line, num_beams=5) for line in LINES]
    several = [
        generated(line, num_beams=4, num_return_sequences=3, length_penalty=0.5, min_length=4)
        for line in LINES
    ]
    monkeypatch.setattr(type(library.network), "forward", None)
    assert [line[0].text for line in candidates(folder, beam_size=1)] == greedy
    assert scored(candidates(folder)) == best
    assert (
        scored(candidates(folder, beam_size=4, pool_size=3, alpha=0.5, min_length=3, batch_size=3)) == several
    )


@pytest.mark.parametrize("early_stopping", [False, True, "never"])
@pytest.mark.parametrize("alpha", [-0.5, 0.0, 1.0, 2.0])
@pytest.mark.slow
def test_a_line_stops_when_generate_does(tiny, early_stopping, alpha):
    """With few words, the end mark comes often."""
    folder = tiny("marian", words=tuple(WORDS[:6]), early_stopping=early_stopping)
    lines, library = random_lines(10, words=WORDS[:6]), Library(folder)
    found = candidates(folder, lines=lines, beam_size=3, alpha=alpha)
    assert scored(found) == [
        library.generated(line, num_beams=3, max_new_tokens=CAP, length_penalty=alpha) for line in lines
    ]


@pytest.mark.parametrize("family", OURS)
@pytest.mark.slow
def test_log_probabilities_caps_and_flags_are_as_with_generate(tiny, family):
    options = {"max_length_ratio": 0.5, "pool_size": 2, "block_ngram_repeat": 1, "ban_unk_token": True}
    ours, theirs = (
        [each for line in candidates(tiny(family), engine=engine, **options) for each in line]
        for engine in ("auto", "host")
    )
    assert [(each.text, each.length, each.finish_reason) for each in ours] == [
        (each.text, each.length, each.finish_reason) for each in theirs
    ]
    assert [each.log_prob for each in ours] == pytest.approx([each.log_prob for each in theirs], abs=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"epsilon_cutoff": 0.02, "random_sampling_topp": 0.9, "seed": 1}], ids=["beam", "samples"]
)
@pytest.mark.parametrize("family", OURS)
@pytest.mark.slow
def test_a_gpu_writes_the_same(tiny, family, options):
    options = options | {"pool_size": 3, "max_length_ratio": 0.5}
    expected = candidates(tiny(family), **options)
    with pretend_gpu() as gpu:
        found = candidates(tiny(family), devices=[0], **options)
    assert scored(found) == [[(each.text, each.search_score) for each in line] for line in expected]
    assert gpu.work["cuda:0", torch.float32] > 50


@pytest.mark.parametrize("family", ["flan-t5", "marian"])
@pytest.mark.slow
def test_a_wide_model_with_many_words_at_both_speeds(tiny, tmp_path, family):
    """Only such a model has int8, and a screen."""
    words = (*WORDS, *(f"x{number}" for number in range(9000)))
    folder = write_model(tmp_path, family, words=words, config={"d_model": 256})
    library = Library(folder)
    exact, fast = (candidates(folder, max_length=2, speed=speed) for speed in ("exact", "fast"))
    assert scored(exact) == [library.generated(line, num_beams=5, max_new_tokens=2) for line in LINES]
    errors = [
        abs(ours[0].search_score - right[0].search_score) for ours, right in zip(fast, exact, strict=True)
    ]
    assert statistics.median(errors) < 0.2


@pytest.mark.parametrize(
    ("family", "stored", "reason"),
    [
        ("pegasus", {}, "our decoder has no pegasus layout"),
        ("t5", {"repetition_penalty": 2.0}, "our search cannot follow its stored repetition_penalty"),
        ("t5", {"bad_words_ids": ((5, 6),)}, "our search cannot follow its stored bad_words_ids"),
    ],
)
@pytest.mark.slow
def test_others_stay_with_generate_and_the_log_says_why(tiny, translate, family, stored, reason):
    folder = tiny(family, **stored)
    library = Library(folder)
    found = translate(folder, "-max_length", CAP, "--prompt", "w1", lines=LINES)
    assert found == [library.generated(f"w1 {line}", num_beams=5, max_new_tokens=CAP)[0][0] for line in LINES]
    assert f"{family}-0: transformers' generate ({reason})" in translate.result.err


def greedy_by_formula(libraries, line, rule, shares):
    words, total = [], 0.0
    while len(words) < CAP and END not in words:
        each = [library.log_probs(line, words)[-1].double() for library in libraries]
        if rule == "EnsSum":
            joined = sum(share * own.exp() for share, own in zip(shares, each, strict=True)).log()
        else:
            joined = sum(share * own for share, own in zip(shares, each, strict=True))
        words.append(int(joined.argmax()))
        total += float(joined.max())
    return libraries[0].text(words), pytest.approx(total, abs=1e-3)


@pytest.mark.parametrize("weights", [None, [3, 1]])
@pytest.mark.parametrize("rule", ["EnsSum", "EnsMul"])
def test_a_runtime_ensemble_is_its_formula(tiny, tmp_path, rule, weights):
    folders, shares = [tiny("t5"), tiny("flan-t5", 1)], [0.75, 0.25] if weights else [0.5, 0.5]
    libraries = list(map(Library, folders))
    expected = [greedy_by_formula(libraries, line, rule, shares) for line in LINES[:4]]
    entry = {"hf": folders, "runtime_ensemble": rule} | ({"weights": weights} if weights else {})
    options = {"lines": LINES[:4], "beam_size": 1}
    results = [
        candidates(folders, rule, weights=weights and {"flan-t5-1": 1, "t5-0": 3}, **options),
        candidates([], members=write(tmp_path / "m.yaml", [json.dumps([entry])]), **options),
    ]
    with pretend_gpu():
        results.append(candidates(folders, rule, weights=weights, devices=[0], **options))
    for found in results:
        assert [(line[0].text, line[0].log_prob) for line in found] == expected


def test_models_that_cannot_search_together_are_told_what_to_do(tiny, model):
    for other, cause in [
        (tiny("t5", words=tuple(WORDS[::-1])), "different vocabularies"),
        (tiny("pegasus"), "no pegasus layout"),
        (model(), "is none"),
    ]:
        with pytest.raises(PostEnsembleError, match=f"{cause}.*--post_ensemble"):
            Ensemble([tiny("t5"), other], "EnsSum")


def test_marian_models_that_read_alike_but_write_other_tokens_cannot_search_together(tiny, tmp_path):
    import sentencepiece
    from transformers import MarianTokenizer

    pieces, folders = tmp_path / "pieces.model", [tmp_path / name for name in "abc"]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(random_lines(300)),
        model_prefix=tmp_path / "pieces",
        vocab_size=20,
        minloglevel=2,
    )

    def vocabulary(name, words):
        ids = {word: at for at, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *words])}
        return str(write(tmp_path / name, [json.dumps(ids)]))

    for folder, written in zip(folders, [WORDS, WORDS, WORDS[::-1]], strict=True):
        shutil.copytree(tiny("marian"), folder, ignore=shutil.ignore_patterns("*token*"))
        files = str(pieces), str(pieces), vocabulary("read", WORDS), vocabulary("written", written)
        MarianTokenizer(*files, separate_vocabs=True).save_pretrained(folder)
    assert candidates(folders[:2], "EnsSum", max_length=2)
    with pytest.raises(PostEnsembleError, match="different vocabularies"):
        Ensemble(folders[1:], "EnsSum")


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        (
            "config.json",
            ('"decoder_layers": 3', '"decoder_layers": 4'),
            "no weights for model.decoder.layers.3",
        ),
        ("generation_config.json", ("}", ""), "cannot read its generation_config.json"),
    ],
)
def test_a_model_is_refused_where_the_library_would_make_up_a_part(tiny, tmp_path, file, damage, cause):
    folder = shutil.copytree(tiny("bart"), tmp_path / "damaged")
    (folder / file).write_text((folder / file).read_text().replace(*damage))
    with pytest.raises(PostEnsembleError, match=cause):
        candidates(folder)


def test_a_name_without_its_prefix_is_told_of_it(command):
    assert_refused(command("inspect", "owner/model"), "write hf:NAME")


def test_model_takes_a_folder_or_a_prefixed_name(tiny, model, translate, command, tmp_path):
    library, flags = Library(tiny("bart")), ["-max_length", CAP, "--prompt", "w2 {src} w3"]
    expected = [library.generated(f"w2 {line} w3", num_beams=5, max_new_tokens=CAP)[0][0] for line in LINES]
    assert translate(f"hf:{tiny('bart')}", *flags, lines=[*LINES, ""]) == [*expected, ""]
    assert "bart-0: the Transformer decoder, exact" in translate.result.err
    files = ["-src", tmp_path / "source.txt", "-output", tmp_path / "out"]
    assert_refused(command("translate", "-model", model(), *flags, *files), "--prompt is for")
    assert_refused(
        command("translate", "-model", tiny("t5"), tiny("t5", 1), *files), "--runtime_ensemble EnsSum"
    )


def test_inspect(tiny, command):
    folders = [tiny("t5"), tiny("bart"), f"hf:{tiny('flan-t5', 1)}", tiny("pegasus")]
    found = json.loads(command("inspect", *folders, "--json").out)
    assert found["runtime_ensembles"] == [folders[::2]]
    first = found["models"][0]
    assert first["architecture"] == "t5: encoder of 3 layers, decoder of 2 layers, width 16"
    assert first["parameters"] == sum(
        math.prod(each.shape) for each in Library(folders[0]).network.parameters()
    )
    assert ["generate" in each["engine"] for each in found["models"]] == [False, False, False, True]
