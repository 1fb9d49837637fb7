#!/usr/bin/env bash
# One shard of the study. It may be stopped and requeued at any moment, on any node.
#SBATCH --job-name=hearsay
#SBATCH --output=shard-%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
# SETTINGS

# SQLite is written only on the node's own disk. The shard's folder gets whole copies.
scratch=${scratch:-${SLURM_TMPDIR:-${TMPDIR:-/tmp}}}
mkdir -p "$scratch"
work=$(mktemp -d "$scratch/hearsay.XXXXXX")
trap 'rm -rf "$work"' EXIT
export HEARSAY_CACHE=$work
shard=$out/shards/$SLURM_ARRAY_TASK_ID
if [[ -f $shard/calls.sqlite ]]; then
    echo "going on from the stored calls" >&2
    # The file is copied, because `cache import` would also stand in for models that this node has yet to download.
    cp "$shard/calls.sqlite" "$work"
fi

cd "$start"
"$hearsay" run ${flags[@]+"${flags[@]}"} --shard "$SLURM_ARRAY_TASK_ID/$shards" --out "$shard" --scratch "$work" -- "$study" &
child=$!
is_near_time_limit=false
trap 'is_near_time_limit=true; kill -TERM "$child" || true' USR1
trap 'kill -TERM "$child" || true' TERM
# A signal ends the wait, but the run has yet to store its results.
while kill -0 "$child" 2>/dev/null; do
    wait "$child" || true
done
status=0
wait "$child" || status=$?
"$hearsay" cache export --out "$shard/calls.sqlite" || echo "the calls were not saved, but the results are" >&2

if $is_near_time_limit && ((status != 0 && ${SLURM_RESTART_COUNT:-0} < 20)); then
    echo "the time limit is near; requeueing" >&2
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
