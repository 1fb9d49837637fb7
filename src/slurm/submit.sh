#!/usr/bin/env bash
# Submits the shards and their merge. Its arguments go to sbatch. Running it again resumes.
# SETTINGS

cd "$out/slurm"
array=$(sbatch --parsable --array="1-$shards" ${gpus:+"--gres=gpu:$gpus"} ${options[@]+"${options[@]}"} "$@" shard.sbatch)
echo "the shards are job ${array%%;*}"
merge=$(sbatch --parsable ${options[@]+"${options[@]}"} "$@" --dependency="afterany:${array%%;*}" merge.sbatch)
echo "the merge is job ${merge%%;*}"
