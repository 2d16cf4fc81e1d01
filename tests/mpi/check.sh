#!/usr/bin/env bash
# check.sh MPIEXEC PROGRAM [GPT]: runs ranks.cpp, and the example gpt, on up to three ranks, over shared memory only.
set -euo pipefail

mpiexec=$1 program=$2 gpt=${3:-}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset OMP_NUM_THREADS

shared_memory=sm
[[ $("$mpiexec" --version) == *") "[34].* ]] && shared_memory=vader
flags=(--bind-to none --oversubscribe --mca pml ob1 --mca btl "self,$shared_memory" --mca mpi_yield_when_idle 1)
((EUID)) || flags+=(--allow-run-as-root)

die() {
    echo "FAILED: $*" >&2
    exit 1
}

ranks() { timeout 60 "$mpiexec" -n "$1" "${flags[@]}" "$program" "${@:2}"; }

# fails TEXT RANKS ARGUMENT...: the job ends in time, with an error that holds TEXT.
fails() {
    local status=0
    ranks "${@:2}" >log 2>&1 || status=$?
    ((status != 0 && status != 124)) || die "${*:2} ended with status $status"
    grep -q -e "$1" log || die "${*:2} did not say '$1': $(<log)"
}

echo "Two and three ranks give the weights of one process."
"$program" explicit one
ranks 2 explicit two
ranks 3 implicit three
"$program" compare one two 1e-10
"$program" compare one three 1e-10

echo "A killed rank ends the job, which resumes on another number of ranks."
fails "signal 9" 2 kill killed
[[ $(ranks 3 explicit killed) == "from step 20" ]] || die "the job did not resume from its last checkpoint"
"$program" compare one killed 1e-10

echo "So does a rank that throws, or has another model."
fails "rank 1 has left" 2 throw thrown
fails "rank 1 has parameter '2.weight', f64 .201, 200." 2 different different

echo "Ranks share the cores, unless told."
cores=$("$program" threads)
[[ $(ranks 2 threads) == $((cores > 1 ? cores / 2 : 1)) ]] || die "two ranks did not halve $cores cores"
[[ $(OMP_NUM_THREADS=3 ranks 2 threads) == 3 ]] || die "OMP_NUM_THREADS was overruled"

[[ $gpt ]] || exit 0
echo "Two ranks train gpt as one process does."
seq 1000 >text
settings=(--data text --steps 12 --batch 3 --length 0 --threads 1)
"$gpt" "${settings[@]}" --out gpt-one >log
program=$gpt ranks 2 "${settings[@]}" --out gpt-two >log
"$program" compare gpt-one/model.safetensors gpt-two/model.safetensors 1e-4 # a step moves a weight by 1e-3

echo "Two ranks set aside an earlier run once."
cp gpt-one/model.safetensors first
program=$gpt ranks 2 "${settings[@]}" --seed 2 --out gpt-one >log
[[ $(grep -c earlier log) == 1 && ! -e gpt-one/earlier-2 ]] || die "the earlier run was not moved once: $(<log)"
cmp first gpt-one/earlier-1/model.safetensors
