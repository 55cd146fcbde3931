#!/bin/bash
# Runs its arguments, and requeues the job when the time limit is near. For example:
#   sbatch --time=4:00:00 --cpus-per-task=4 slurm/job.sh atari-empi train --game pong --out runs/pong
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# USR1 is the time-limit warning. TERM is scancel, which must stay cancelled, or preemption, which
# SLURM requeues by itself. Either one asks the command to save and exit.
signal= child=
trap 'signal=${signal:-USR1}; [ -z "$child" ] || kill -TERM "$child"' USR1
trap 'signal=TERM; [ -z "$child" ] || kill -TERM "$child"' TERM

set -e
# Set-up lines, such as `module load`, go here.
set +e

saved_and_stopped=75
status=$saved_and_stopped
if [ -z "$signal" ]; then
    "$@" &
    child=$!
    # A trapped signal ends `wait` early.
    while kill -0 "$child" 2>/dev/null; do wait "$child"; done
    wait "$child"
    status=$?
    child=
fi

# Above 128, the signal came before the command had anything to save.
if [ "$signal" = USR1 ] && [ "$status" = $saved_and_stopped -o "$status" -gt 128 ]; then
    # In an array, the plain job id can stand for every task.
    task=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}}
    echo "The time limit is near: requeueing ${task:-$SLURM_JOB_ID}"
    scontrol requeue "${task:-$SLURM_JOB_ID}"
fi
exit "$status"
