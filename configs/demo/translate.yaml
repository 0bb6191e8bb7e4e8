# The paper's decoding settings, with a shorter limit on the length.
#
#   onmt_translate -config configs/demo/translate.yaml -model A.pt B.pt ... -src IN -output OUT --post_ensemble
beam_size: 5
max_length: 20
max_length_ratio: 0
length_penalty: none
replace_unk: true
tokenizer: none
