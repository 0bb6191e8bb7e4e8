data:
  corpus_1:
    path_src: data/demo/train.src
    path_tgt: data/demo/train.tgt
    transforms:
    - filtertoolong
  valid:
    path_src: data/demo/valid.src
    path_tgt: data/demo/valid.tgt
src_vocab: data/demo/vocab.shared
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
bucket_size: 800
num_workers: 0
seed: 1
train_steps: 25
start_decay_steps: 19
decay_steps: 12
learning_rate_decay: 0.5
valid_steps: 25
save_checkpoint_steps: 25
report_every: 25
save_model: runs/demo/model
