#!/usr/bin/env bash
# All trials from random weights, scored into WORK/scores: trials_on_a_gpu.sh COHORT WORK EPOCHS STEPS
set -euo pipefail
here=$(realpath "$(dirname "$0")") cohort=$(realpath "$1")
mkdir -p "$2" && cd "$2"
export PYTHONPATH=$here${PYTHONPATH:+:$PYTHONPATH}
python "$here/fill_cache.py" "$cohort" .
python "$here/trials.py" "$cohort" . "$3" "$4"
for weights in *.pt mirrored.state; do
    OMP_NUM_THREADS=1 python "$here/score.py" "$cohort" "${weights%.*}" "$weights" &
done
wait
python "$here/score.py"
