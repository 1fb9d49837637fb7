#!/usr/bin/env bash
# Submits the shards and their merge. Its arguments go to sbatch. Running it again resumes.
# SETTINGS

# An --array option chooses or throttles the shards. The merge is always one job.
tasks=1-$shards
shared=()
set -- ${options[@]+"${options[@]}"} "$@"
while (($#)); do
    case $1 in
        -a | --ar | --arr | --arra | --array)
            tasks=${2:?"$1 needs the shards to run, such as 1-$shards%2"}
            shift
            ;;
        --ar=* | --arr=* | --arra=* | --array=*) tasks=${1#*=} ;;
        -a*) tasks=${1#-a} ;;
        *) shared+=("$1") ;;
    esac
    shift
done
unset SBATCH_ARRAY_INX

cd "$out/slurm"
array=$(sbatch --parsable --array="$tasks" ${gpus:+"--gres=gpu:$gpus"} ${shared[@]+"${shared[@]}"} shard.sbatch)
if ! merge=$(sbatch --parsable ${shared[@]+"${shared[@]}"} --dependency="afterany:${array%%;*}" merge.sbatch); then
    echo "the merge, which asks for no GPU, was refused; cancelling the shards" >&2
    scancel "${array%%;*}"
    exit 1
fi
echo "the shards are job ${array%%;*}"
echo "the merge is job ${merge%%;*}"
