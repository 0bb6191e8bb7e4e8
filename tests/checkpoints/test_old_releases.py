"""Models trained by the real 1.2.0 and 2.3.0, held against those releases' own outputs."""

import pytest

from onmt_postens.checkpoints.reader import open_checkpoint
from tests.checkpoints.old_releases import OLD_DEFAULTS, RELEASES, OldRelease, sources, target, with_features
from tests.helpers import read
from tests.host_defaults import like_the_host

translate = pytest.fixture(like_the_host)

pytestmark = pytest.mark.slow

#: Training flags. Together they have every option that is carried over.
MODELS = {
    "bilstm": "-encoder_type brnn -layers 2 -src_word_vec_size 24 -tgt_word_vec_size 16 -word_vec_size -1",
    "tied": "-global_attention dot -input_feed 0 -share_embeddings -share_decoder_embeddings",
    "gru": "-rnn_type GRU -encoder_type brnn -global_attention mlp -context_gate both -bridge",
    "sparse": "-global_attention_function sparsemax -context_gate source -bridge",
    "mean": "-encoder_type mean -position_encoding -context_gate target",
    "copy": "-encoder_type brnn -copy_attn -reuse_copy_attn -coverage_attn -lambda_coverage 0.1",
    "own_copy": "-rnn_type GRU -copy_attn -copy_attn_type mlp",
    "concat": "-encoder_type brnn -feat_merge concat",
    "mlp": "-feat_merge mlp -feat_vec_size 5",
    "sum": "transformer -position_encoding -feat_merge sum -feat_vec_size 32",
    "transformer": "transformer -position_encoding -layers 2 -share_embeddings -share_decoder_embeddings",
    "relative": "transformer -position_encoding -max_relative_positions 4",
    "average": "transformer -position_encoding -self_attn_type average -aan_useffn",
    "copier": "transformer -position_encoding -copy_attn",
}
WITH_FEATURES = ("concat", "mlp", "sum")
LINES = sources(100, seed=2)
SEARCH = "-beam_size 3 -max_length 12"


def data_flags(flags):
    return "-share_vocab " * ("-share_embeddings" in flags) + "-dynamic_dict" * ("-copy_attn" in flags)


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    old = OldRelease(request.param, tmp_path_factory.mktemp("old"))
    for name, flags in MODELS.items():
        old.train(name, flags, features=name in WITH_FEATURES, data_flags=data_flags(flags))
        old.translate(name, LINES, SEARCH, f"{name}.out", features=name in WITH_FEATURES)
    old.run()
    return old


def share_equal(ours, theirs):
    return sum(one == other for one, other in zip(ours, theirs, strict=True)) / len(theirs)


@pytest.mark.parametrize("name", MODELS)
def test_the_output_is_that_of_the_models_own_release(old, name, translate):
    theirs = read(old.folder / f"{name}.out")
    first_words = [line.partition(" ")[0] for line in theirs]
    assert share_equal(first_words, [target(line).split()[0] for line in LINES]) > 0.7
    lines = with_features(LINES) if name in WITH_FEATURES else LINES
    assert (
        share_equal(translate(old.checkpoint(name), *SEARCH.split(), *OLD_DEFAULTS, lines=lines), theirs)
        >= 0.99
    )
    assert open_checkpoint(old.checkpoint(name)).release == f"OpenNMT-py {old.release[0]}.x"


def test_a_language_model_goes_on_as_its_own_release_does(translate, tmp_path):
    old = OldRelease("2.3.0", tmp_path)
    kind = "-model_task lm -encoder_type transformer_lm -decoder_type transformer_lm -share_embeddings"
    echoes = [(f"{line} {line.split()[0]}", line) for line in sources(4000, seed=1)]
    old.train("lm", f"transformer -position_encoding {kind}", echoes, data_flags="-share_vocab")
    old.translate("lm", LINES, f"{SEARCH} -min_length 1", "lm.out")
    old.run()
    theirs = read(tmp_path / "lm.out")
    assert len(set(theirs)) > 5
    ours = translate(old.checkpoint("lm"), *SEARCH.split(), "-min_length", 1, *OLD_DEFAULTS, lines=LINES)
    assert share_equal(ours, theirs) >= 0.99
