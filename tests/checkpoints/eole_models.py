"""Small models that the real Eole trains, and what `eole predict` makes of them."""

import json
import os
import random
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.helpers import PROJECT, kill, read, unavailable, write
from tests.servers import listening_port

WORDS = [first + second for first in ("ka", "mo", "ti", "su") for second in ("len", "rap", "dox")]
SEARCHES = {"greedy": 1, "beam": 4}

_NO_POSITIONS = {"position_encoding_type": None}
_RNN = {"architecture": "custom", "hidden_size": 32, "layers": 1, "word_vec_size": 32}
_TRANSFORMER = {**_RNN, "architecture": "transformer", "heads": 4, "transformer_ff": 48}
_TIED = {"share_embeddings": True, "share_decoder_embeddings": True}

#: Each is a part of a training config. Together they have every option that we carry over.
MODELS = {
    "lstm": {"model": {**_RNN, "architecture": "rnn", "layers": 2, "embeddings": _NO_POSITIONS}},
    "bilstm": {
        "share_vocab": True,
        "unk_token": "[UNK]",
        "pad_token": "[PAD]",
        "bos_token": "[GO]",
        "eos_token": "[END]",
        "decoder_start_token": "[END]",
        "model": {
            **_RNN,
            **_TIED,
            "generator_bias": False,
            "input_feed": 0,
            "embeddings": {**_NO_POSITIONS, "normalize": True},
            "encoder": {"encoder_type": "brnn"},
            "decoder": {"decoder_type": "rnn", "global_attention": "dot"},
        },
    },
    "gru": {
        "model": {
            **_RNN,
            "architecture": "rnn",
            "rnn_type": "GRU",
            "bridge": True,
            "word_vec_size": 16,
            "decoder": {"global_attention": "mlp", "context_gate": "both", "coverage_attn": True},
        }
    },
    "mean": {
        "model": {
            **_RNN,
            "encoder": {"encoder_type": "mean"},
            "decoder": {"decoder_type": "rnn", "context_gate": "source"},
        }
    },
    "blind": {
        "model": {
            **_RNN,
            "hidden_size": 64,
            "encoder": {"encoder_type": "brnn", "rnn_type": "GRU"},
            "decoder": {
                "decoder_type": "rnn",
                "rnn_type": "GRU",
                "global_attention": None,
                "context_gate": "target",
            },
        }
    },
    "transformer": {"model": {**_TRANSFORMER, "encoder": {"layers": 2}}},
    "rotary": {
        "share_vocab": True,
        "transforms": ["sentencepiece", "filtertoolong"],
        "transforms_configs": {"sentencepiece": {"src_subword_model": "pieces.model"}},
        "model": {
            **_TRANSFORMER,
            **_TIED,
            "layer_norm": "rms",
            "mlp_activation_fn": "gated-silu",
            "heads_kv": 2,
            "rope_config": {"rotary_theta": 10000},
            "embeddings": {"position_encoding_type": "Rotary"},
        },
    },
    "half_rotary": {
        "model": {
            **_TRANSFORMER,
            "mlp_activation_fn": "gated-gelu",
            "add_ffnbias": True,
            "add_qkvbias": True,
            "add_key_bias": False,
            "add_final_linear_bias": False,
            "norm_eps": 0.01,
            "rope_config": {"rotary_interleave": False, "rotary_theta": 50, "rotary_dim": 4},
            "embeddings": {"position_encoding_type": "Rotary"},
            "heads": 2,
        }
    },
    "relative": {
        "model": {
            **_TRANSFORMER,
            "mlp_activation_fn": "gelu",
            "add_qkvbias": True,
            "add_final_linear_bias": True,
            "embeddings": {"position_encoding_type": "Relative", "n_positions": 4},
        }
    },
    "parallel": {
        "transforms": ["onmt_tokenize"],
        "transforms_configs": {
            "onmt_tokenize": {
                f"{side}_{name}": value
                for side in ("src", "tgt")
                for name, value in {
                    "subword_type": "bpe",
                    "subword_model": "pieces.bpe",
                    "onmttok_kwargs": {"mode": "aggressive", "joiner_annotate": True},
                }.items()
            }
        },
        "model": {
            **_TRANSFORMER,
            "parallel_residual": True,
            "shared_layer_norm": True,
            "layer_norm": "standardFP32",
            "embeddings": {"position_encoding_type": "SinusoidalConcat"},
        },
    },
    "hybrid": {
        "model": {
            **_TRANSFORMER,
            "architecture": "custom",
            "encoder": {"encoder_type": "brnn"},
            "decoder": {"decoder_type": "transformer"},
        }
    },
    "learned": {
        "model": {
            **_TRANSFORMER,
            "share_decoder_embeddings": True,
            "mlp_activation_fn": "silu",
            "layer_norm": "gemma-rms",
            "attn_scaling": 2.0,
            "embeddings": {"position_encoding_type": "Learned", "n_positions": 64, "position_shift": 2},
        }
    },
    "alibi": {"model": {**_TRANSFORMER, "layers": 2, "embeddings": {"position_encoding_type": "Alibi"}}},
}
#: Eole 0.6.4 counts relative distances from the end of its cache, not from the word, and predicts nonsense.
WRONG_IN_PREDICT = ("relative",)
#: One that only Eole can run.
REFUSED = {"postnorm": {"model": {**_TRANSFORMER, "encoder": {"encoder_layer_style": "postnorm"}}}}

_TRAINING = {
    "train_steps": 200,
    "save_checkpoint_steps": 200,
    "batch_size": 32,
    "bucket_size": 2048,
    "num_workers": 0,
    "optim": "adam",
    "learning_rate": 0.01,
    "param_init_method": "uniform",
    "param_init": 0.2,
    "dropout": [0.0],
    "attention_dropout": [0.0],
    "self_attn_backend": "pytorch",
}


def eole_program(name):
    folder = Path(os.environ.get("ONMT_POSTENS_EOLE", PROJECT / ".venv-eole"))
    if not (folder / "bin/eole").exists():
        unavailable(f"needs Eole in {folder}: run scripts/install_eole.sh")
    return folder.absolute() / "bin" / name


def eole_environment():
    # Without its bytecode cache, each start compiles torch's sources.
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    }
    # Eole's server would ask the Hugging Face Hub about each model's path.
    return kept | {"HF_HUB_OFFLINE": "1"}


def run_eole(folder, commands):
    jobs = folder / "commands.json"
    jobs.write_text(json.dumps([[str(argument) for argument in command] for command in commands]))
    result = subprocess.run(
        [eole_program("python"), Path(__file__).with_name("run_eole.py"), jobs],
        cwd=folder,
        env=eole_environment(),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]


@contextmanager
def eole_server(model, folder):
    """The address of `eole serve` with this model."""
    entry = {
        "id": model.name,
        "path": str(model),
        "preload": True,
        "config": {"self_attn_backend": "pytorch"},
    }
    config = write(folder / "serve.yaml", [json.dumps({"models_root": ".", "models": [entry]})])
    command = [eole_program("eole"), "serve", "--config", config, "--host", "127.0.0.1", "--port", "0"]
    with psutil.Popen(command, cwd=folder, env=eole_environment()) as server:
        try:
            yield f"http://127.0.0.1:{listening_port(server)}"
        finally:
            kill(server)


def sentences(count, seed):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS, k=generator.randint(2, 5))) for _ in range(count)]


def answer(source):
    """What the models learn: each word becomes the next one in the list."""
    return " ".join(WORDS[(WORDS.index(word) + 1) % len(WORDS)] for word in source.split())


def write_corpus(folder):
    import pyonmttok
    import sentencepiece

    sources = sentences(2048, seed=0)
    write(folder / "train.src", sources)
    write(folder / "train.tgt", map(answer, sources))
    sentencepiece.SentencePieceTrainer.train(
        input=folder / "train.src", model_prefix=folder / "pieces", vocab_size=31, minloglevel=2
    )
    learner = pyonmttok.BPELearner(symbols=18)
    learner.ingest_file(str(folder / "train.src"))
    learner.learn(str(folder / "pieces.bpe"))


def training_commands(folder, name):
    config = {
        "seed": 1,
        "src_vocab": f"{name}.vocab.src",
        "tgt_vocab": f"{name}.vocab.tgt",
        "save_data": name,
        "data": {"corpus": {"path_src": "train.src", "path_tgt": "train.tgt"}},
        "training": {**_TRAINING, "model_path": name},
        **(MODELS | REFUSED)[name],
    }
    (folder / f"{name}.yaml").write_text(json.dumps(config))
    return [
        ["build_vocab", "-config", f"{name}.yaml", "-n_sample", 500],
        ["train", "-config", f"{name}.yaml"],
    ]


def predict_command(model, source, output, beam_size):
    # Eole's RNN encoder reads the padding too, so in larger batches a line depends on its neighbours.
    flags = ["-beam_size", beam_size, "-batch_size", 1, "-max_length", 30, "-max_length_ratio", 0]
    flags += ["-compute_dtype", "fp32", "-self_attn_backend", "pytorch", "-with_score"]
    return ["predict", "-model_path", model, "-src", source, "-output", output, *flags]


def read_scored(path):
    """The texts and the scores."""
    rows = [line.split("\t") for line in read(path)]
    return [row[0] for row in rows], [float(row[1]) for row in rows]
