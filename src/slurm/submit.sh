#!/usr/bin/env bash
# Submits the shards and their merge. Its arguments go to sbatch. Running it again resumes.
# SETTINGS

cd "$out/slurm"
array=$(sbatch --parsable --array="1-$shards" ${gpus:+"--gres=gpu:$gpus"} ${options[@]+"${options[@]}"} "$@" shard.sbatch)
if ! merge=$(sbatch --parsable ${options[@]+"${options[@]}"} "$@" --dependency="afterany:${array%%;*}" merge.sbatch); then
    echo "the merge, which asks for no GPU, was refused; cancelling the shards" >&2
    scancel "${array%%;*}"
    exit 1
fi
echo "the shards are job ${array%%;*}"
echo "the merge is job ${merge%%;*}"
