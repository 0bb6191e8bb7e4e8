#!/usr/bin/env bash
# Installs the project, trains five tiny headline models on a synthetic corpus, and post-ensembles them.
#   scripts/quickstart.sh [FOLDER]    (default: runs/quickstart in the checkout)
set -euo pipefail
case ${1:-} in -*)
    echo "usage: $0 [FOLDER]" >&2
    [[ $1 == -h || $1 == --help ]] && exit 0 || exit 2
esac
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
ensure_environment

out=${1:-$PROJECT/runs/quickstart}
configs=$PROJECT/configs/demo
mkdir -p -- "$out"
configs=$(python -c 'import os, sys; print(os.path.relpath(sys.argv[1], os.path.realpath(sys.argv[2])))' "$configs" "$out")
cd -- "$out"
echo "Working in $PWD"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

show onmt_postens paper synthesize --out synthetic
show onmt_postens paper prepare --data synthetic --out data/demo
for seed in 1 2 3 4 5; do
    printf '\n$ onmt_train -config %s -seed %s -save_model models/seed%s\n' "$configs/train.yaml" $seed $seed
    onmt_train -config "$configs/train.yaml" -seed $seed -save_model models/seed$seed -keep_checkpoint 1 \
        2>train.log || { cat train.log >&2; exit 1; }
    grep -o 'Validation accuracy.*' train.log | tail -n 1
done
show onmt_translate -config "$configs/translate.yaml" -model models/*.pt -src data/demo/test.src \
    -output headlines.txt --post_ensemble --details details.jsonl

python - <<'END'
import json
from pathlib import Path

def lines(name):
    return Path(name).read_text(encoding="utf-8").splitlines()

rows = zip(lines("data/demo/test.src"), map(json.loads, lines("details.jsonl")))
print("\nTwo inputs on which the models differ. The output closest to the others wins:")
for source, details in sorted(rows, key=lambda row: -len({each["text"] for each in row[1]["candidates"]}))[:2]:
    print(f"\n  {source}")
    for index, each in enumerate(details["candidates"]):
        mark = "->" if index == details["winner"] else "  "
        print(f"  {mark} {each['member']}  {each['score']:.3f}  {each['text']}")
END

show onmt_postens compare details.jsonl --ref data/demo/test.tgt --method PostCosB PostVmfB MajVote MaxLik

echo
echo "The corpus is SYNTHETIC: these scores show that everything works, and say nothing about real headlines."
echo "The selected headlines are in $PWD/headlines.txt. For real data, see docs/paper.md."
