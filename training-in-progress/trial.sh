#!/usr/bin/env bash
# One trial on one core: trial.sh COHORT WORK NAME [OPTION ...]. The first shipped member is trained on and scored.
set -euo pipefail
cohort=$1 work=$2 name=$3 here=$(dirname "$0")
shift 3
export OMP_NUM_THREADS=1
mkdir -p "$work/cache" "$work/$name"
ln -sfn "$work/cache" "$work/$name/cache"
time gliomaseg train "$cohort/training.csv" -o "$work/$name" --sequences available --weights "$work/shipped0.pt" \
    --folds 0 --epochs 7 --learning_rate 0.004 --seed 100 \
    --set decay_share=1 --set frozen_share=1 --set sequence_dropout=0.3 "$@"
touch "$work/finished"
python "$here/score.py" "$cohort" "$name" "$work/$name"
