# The paper's model (Kobayashi 2018, section 5.1), on one GPU.
#
#   scripts/prepare_gigaword.sh --data summary.tar.gz --out data/gigaword
#   onmt_train -config configs/gigaword/train.yaml
data:
  corpus_1:
    path_src: data/gigaword/train.src
    path_tgt: data/gigaword/train.tgt
    transforms: [filtertoolong]
  valid:
    path_src: data/gigaword/valid.src
    path_tgt: data/gigaword/valid.tgt
src_vocab: data/gigaword/vocab.src
tgt_vocab: data/gigaword/vocab.tgt
# 50,000 words and four special tokens.
src_vocab_size: 50004
tgt_vocab_size: 50004
vocab_size_multiple: 1
# 50 words a side: the target's limit counts its start and end marks.
src_seq_length: 50
tgt_seq_length: 52

encoder_type: brnn
rnn_type: LSTM
layers: 2
hidden_size: 500
word_vec_size: 500
input_feed: 1
global_attention: general
# Dropout is 0.3. OpenNMT-py 3.5.1 would apply it to the embeddings too, which the paper's version did not;
# starting at 0 for one step leaves them out. To resume from step N by hand, set dropout_steps: [0, N].
dropout: [0.0, 0.3]
attention_dropout: [0.0, 0.0]
dropout_steps: [0, 1]

optim: sgd
learning_rate: 1.0
max_grad_norm: 5
param_init: 0.1
normalization: sents
batch_size: 64
num_workers: 0
seed: 1
world_size: 1
gpu_ranks: [0]

# Thirteen epochs of 59,437 steps, the rate halved at the start of each epoch after the eighth. That is
# 3,803,957 pairs in batches of 64; `onmt_postens train` recounts after the length filter.
train_steps: 772681
start_decay_steps: 475497
decay_steps: 59437
learning_rate_decay: 0.5
valid_steps: 59437
save_checkpoint_steps: 59437
report_every: 1000
save_model: runs/gigaword/model
