data:
  corpus_1:
    path_src: data/demo/lm.train.src
    path_tgt: data/demo/lm.train.tgt
    transforms:
    - filtertoolong
  valid:
    path_src: data/demo/lm.valid.src
    path_tgt: data/demo/lm.valid.tgt
src_vocab: data/demo/vocab.lm
tgt_vocab: data/demo/vocab.shared
src_vocab_size: 8
tgt_vocab_size: 200
vocab_size_multiple: 1
tgt_seq_length: 52
encoder_type: rnn
global_attention: none
input_feed: 0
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
bucket_size: 1600
num_workers: 0
seed: 1
train_steps: 50
start_decay_steps: 76
decay_steps: 25
learning_rate_decay: 0.5
valid_steps: 50
save_checkpoint_steps: 50
report_every: 50
save_model: runs/demo/lm
