# LMRank's language model at small scale: one epoch over about 110,000 sources and headlines, on one core.
#
# OpenNMT-py 3.5.1 cannot train an LSTM with `model_task: lm`, so this is a sequence-to-sequence model
# without attention whose source is always one unknown word.
data:
  corpus_1:
    path_src: data/gigaword/lm.train.src
    path_tgt: data/gigaword/lm.train.tgt
    transforms: [filtertoolong]
  valid:
    path_src: data/gigaword/lm.valid.src
    path_tgt: data/gigaword/lm.valid.tgt
src_vocab: data/gigaword/vocab.lm
tgt_vocab: data/gigaword/vocab.shared
src_vocab_size: 8
tgt_vocab_size: 4000
vocab_size_multiple: 1
tgt_seq_length: 52

encoder_type: rnn
global_attention: none
# With no attention there is nothing to feed back.
input_feed: 0
layers: 1
hidden_size: 128
word_vec_size: 128
share_decoder_embeddings: true
dropout: [0.0]

param_init: 0.2
optim: adam
learning_rate: 0.01
adam_beta2: 0.98
max_grad_norm: 1
normalization: tokens
batch_size: 64
bucket_size: 18000
num_workers: 0
seed: 1

train_steps: 1700
start_decay_steps: 1100
decay_steps: 200
learning_rate_decay: 0.5
valid_steps: 1700
save_checkpoint_steps: 1700
report_every: 100
save_model: runs/small/lm
