#!/usr/bin/env bash
# One shard of a job array: SHARDS TASKS OUT [options of mulligan run]
# MODEL_ADDRESS_FILE, if set, names a file that holds the model server's URL.
#SBATCH --job-name=mulligan-shard
#SBATCH --cpus-per-task=2
#SBATCH --mem=6G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -u
shards=$1 tasks=$2 out=$3
shift 3
shard=$SLURM_ARRAY_TASK_ID
unset MULLIGAN_REDIS # each shard has a Redis of its own
export MULLIGAN_WAIT_FOR_MODEL=${MULLIGAN_WAIT_FOR_MODEL:-1800}

stop='' status=143
trap 'stop=signal' TERM
trap 'stop=time-limit' USR1

address() { [ -z "${MODEL_ADDRESS_FILE:-}" ] || cat "$MODEL_ADDRESS_FILE" 2>/dev/null; }

while [ -z "$stop" ]; do
    url=$(address)
    if [ -n "${MODEL_ADDRESS_FILE:-}" ] && [ -z "$url" ]; then
        echo "Waiting for an address in $MODEL_ADDRESS_FILE" >&2
        sleep 10
        continue
    fi
    mulligan run "$tasks" --shard "$shard/$shards" --out "$out/shard-$shard" "$@" \
        ${url:+--api-base "$url"} &
    run=$! moved=''
    while kill -0 $run 2>/dev/null; do
        now=$(address)
        [ "${now:-$url}" = "$url" ] || moved=yes
        [ -z "$stop$moved" ] || kill -TERM $run 2>/dev/null
        sleep 1
    done
    wait $run
    status=$?
    if [ -z "$moved" ] || [ $status != 143 ]; then break; fi
done

if [ "$stop" = time-limit ] && [ $status = 143 ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$shard"
fi
exit $status
