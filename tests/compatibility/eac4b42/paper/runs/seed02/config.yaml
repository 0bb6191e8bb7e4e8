data:
  corpus_1:
    path_src: /proc/self/cwd/paper/data/train.src
    path_tgt: /proc/self/cwd/paper/data/train.tgt
    transforms:
    - filtertoolong
  valid:
    path_src: /proc/self/cwd/paper/data/valid.src
    path_tgt: /proc/self/cwd/paper/data/valid.tgt
src_vocab: /proc/self/cwd/paper/data/vocab.shared
share_vocab: true
src_vocab_size: 200
tgt_vocab_size: 200
vocab_size_multiple: 1
src_seq_length: 50
tgt_seq_length: 52
encoder_type: brnn
layers: 1
hidden_size: 4
word_vec_size: 4
dropout:
- 0.0
param_init: 0.3
optim: sgd
learning_rate: 1.0
max_grad_norm: 1
normalization: tokens
batch_size: 8
bucket_size: 24
num_workers: 0
seed: 2
train_steps: 3
start_decay_steps: 3
decay_steps: 1
learning_rate_decay: 0.5
valid_steps: 3
save_checkpoint_steps: 3
report_every: 25
save_model: /proc/self/cwd/paper/runs/seed02/model
world_size: 1
keep_checkpoint: 1
