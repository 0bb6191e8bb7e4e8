version: 1
members:
  - ../models/m1.pt
  - model: ../models/m2.pt
    name: own settings
    beam_size: 2
    min_length: 8
    length_penalty: wu
    alpha: 0.5
    replace_unk: true
    phrase_table: ../text/table.txt
    weight: 0.5
  - model: models/m2.pt
    block_ngram_repeat: 1
    transforms: [prefix]
    src_prefix: w11
  - model: [../models/m1.pt, ../models/m3.pt]
    runtime_ensemble: EnsSum
    weight: 2
  - {model: [../models/m2.pt, ../models/m3.pt], runtime_ensemble: ensmul, speed: fast}
  - url: http://127.0.0.1:PORT/translator
    name: far
    id: 3
    timeout: 100
    retries: 1
    token_env: THE_TOKEN
    batch_size: 1
    batch_type: sents
    prompt: "{src} please"
    weight: 1.5
