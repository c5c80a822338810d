#!/usr/bin/env bash
# Trains the seven shipped members on, and resumes: members.sh COHORT RUN [OPTION ...]
set -euo pipefail
cohort=$1 run=$2
shift 2
gliomaseg train "$cohort/training.csv" -o "$run" --sequences available --finetune \
    --folds 0 --epochs 40 --learning_rate 0.004 --seed 200 \
    --set decay_share=0.7 --set frozen_share=1 --set sequence_dropout=0.3 \
    --set 'fading_share=[0,0.35,0.35,0.2,0.5,0,0.35]' --set 'non_enhancing_share=[0.1,0,0.1,0.15,0.1,0,0.1]' \
    --set 'synthetic_lesion_share=[0,0.25,0,0,0.25,0.15,0.1]' \
    --set 'white_matter_spot_share=[0.1,0.3,0.25,0.25,0.3,0.25,0.25]' "$@"
