#!/usr/bin/env bash
# Joins the shards once all have ended, or names those that are missing.
#SBATCH --job-name=hearsay-merge
#SBATCH --output=merge.log
#SBATCH --open-mode=append
#SBATCH --requeue
# SETTINGS

folders=()
for ((index = 1; index <= shards; index++)); do
    folders+=("$out/shards/$index")
done
exec "$hearsay" merge "${folders[@]}" --out "$out" --scratch "${scratch:-${SLURM_TMPDIR:-${TMPDIR:-/tmp}}}"
