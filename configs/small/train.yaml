# A small headline model that learns on one CPU core: one bidirectional LSTM layer of 128 units and
# 4,000 words shared by both sides. The steps suit about 55,000 pairs (three epochs).
#
#   scripts/prepare_gigaword.sh --data summary.tar.gz --out data/gigaword
#   onmt_train -config configs/small/train.yaml
data:
  corpus_1:
    path_src: data/gigaword/train.src
    path_tgt: data/gigaword/train.tgt
    transforms: [filtertoolong]
  valid:
    path_src: data/gigaword/valid.src
    path_tgt: data/gigaword/valid.tgt
src_vocab: data/gigaword/vocab.shared
share_vocab: true
src_vocab_size: 4000
tgt_vocab_size: 4000
vocab_size_multiple: 1
src_seq_length: 50
tgt_seq_length: 52

encoder_type: brnn
layers: 1
hidden_size: 128
word_vec_size: 128
share_embeddings: true
share_decoder_embeddings: true
dropout: [0.15]

# Glorot's initialisation stays about ten points of accuracy behind in the same time.
param_init: 0.2
optim: adam
learning_rate: 0.005
adam_beta2: 0.98
max_grad_norm: 1
normalization: tokens
batch_size: 64
# The default bucket would hold five copies of so small a corpus, and some pairs would never be drawn.
bucket_size: 18000
num_workers: 0
seed: 1

train_steps: 2550
start_decay_steps: 1700
decay_steps: 300
learning_rate_decay: 0.5
valid_steps: 850
save_checkpoint_steps: 850
report_every: 100
save_model: runs/small/model
