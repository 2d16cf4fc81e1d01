#!/usr/bin/env bash
# fuzz.sh [SECONDS [NAME...]]: runs the libFuzzer targets of tests/fuzz, one after another.
set -euo pipefail
# shellcheck source=scripts/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

seconds=${1:-600}
expect_count fuzz "$seconds"
names=("${@:2}")

# libFuzzer comes with the system's Clang.
export EBB_DEPS=system EBB_MPI=0 EBB_ONNX=1
require clang
configure fuzz
build ebb_fuzzers

programs=$build_dir/tests/fuzz
if ((${#names[@]} == 0)); then
    names=("$programs"/fuzz_*)
    names=("${names[@]##*/fuzz_}")
fi

for name in "${names[@]}"; do
    [[ -x $programs/fuzz_$name ]] || die "there is no fuzzer named '$name' in tests/fuzz"
    work=$root/build/fuzzing/$name
    mkdir -p "$work/corpus"
    inputs=("$work/corpus")
    if [[ -d $root/tests/fuzz/corpus/$name ]]; then inputs+=("$root/tests/fuzz/corpus/$name"); fi
    if [[ $name == onnx ]]; then inputs+=("$root/tests/fixtures/onnx"); fi
    if [[ -f $root/tests/fuzz/$name.dict ]]; then inputs+=("-dict=$root/tests/fuzz/$name.dict"); fi

    say "fuzzing $name for $seconds s; the log is $work/log"
    if ! OMP_NUM_THREADS=1 "$programs/fuzz_$name" "-max_total_time=$seconds" -rss_limit_mb=2048 -timeout=10 \
        "-artifact_prefix=$work/" "${inputs[@]}" >"$work/log" 2>&1; then
        tail -n 60 "$work/log" >&2
        die "$name failed; the input is in $work"
    fi
    tail -n 1 "$work/log"
done
