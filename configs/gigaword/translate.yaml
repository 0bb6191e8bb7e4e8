# The paper's decoding settings (section 5.1). Add -gpu 0 on a GPU.
#
#   onmt_translate -config configs/gigaword/translate.yaml -model A.pt B.pt ... -src IN -output OUT --post_ensemble
beam_size: 5
max_length: 100
max_length_ratio: 0
length_penalty: none
replace_unk: true
tokenizer: none
