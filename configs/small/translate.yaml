# The paper's decoding settings, unchanged.
#
#   onmt_translate -config configs/small/translate.yaml -model A.pt B.pt ... -src IN -output OUT --post_ensemble
beam_size: 5
max_length: 100
max_length_ratio: 0
length_penalty: none
replace_unk: true
tokenizer: none
