# LMRank's language model: the paper's decoder, trained on sources and headlines alike, on one GPU.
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
tgt_vocab_size: 50004
vocab_size_multiple: 1
tgt_seq_length: 52

encoder_type: rnn
global_attention: none
# With no attention there is nothing to feed back.
input_feed: 0
rnn_type: LSTM
layers: 2
hidden_size: 500
word_vec_size: 500
# This reaches the embeddings too. train.yaml's way round that would leave this decoder, which has no input
# feeding, without dropout between its layers.
dropout: [0.3]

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

# Thirteen epochs of 118,874 steps, the rate halved at the start of each epoch after the eighth. That is
# 7,607,914 sentences in batches of 64; `onmt_postens train` recounts after the length filter.
train_steps: 1545362
start_decay_steps: 950993
decay_steps: 118874
learning_rate_decay: 0.5
valid_steps: 118874
save_checkpoint_steps: 118874
report_every: 1000
save_model: runs/gigaword/lm
