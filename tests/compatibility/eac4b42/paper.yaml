beam_size: 5
max_length: 100
max_length_ratio: 0
length_penalty: none
replace_unk: true
