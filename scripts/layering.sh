#!/usr/bin/env bash
# Checks that the folders under the current one include only what the architecture allows.
set -euo pipefail

modules=(core nn optim io prob)
status=0

# forbid REASON HEADERS FOLDER [GREP FLAG...], where HEADERS matches the start of an included path.
forbid() {
    local found
    [[ -e $3 ]] || return 0
    found=$(grep -rHnE --include='*.[ch]pp' "${@:4}" "^\s*#\s*include\s*[<\"]($2)" "$3") || return 0
    printf '%s:\n%s\n' "$1" "$found" >&2
    status=1
}

numerics='(unsupported/)?Eigen/|oneapi/|dnnl'
for module in "${modules[@]}"; do
    others=$(printf '%s\n' "${modules[@]}" ebb | grep -vxE "core|$module" | paste -sd'|')
    forbid "$module may use no module but itself and core" "ebb/($others)[/.]" "$module"
    forbid "$module must not reach into another folder by a relative path" \
        "(\.\./)+(core|nn|optim|io|prob|tests|examples|bench)/" "$module"
    # eigen.hpp is the opt-in bridge.
    forbid "only core/src/kernels may see oneDNN or Eigen" "$numerics" "$module" \
        --exclude-dir=kernels --exclude=eigen.hpp
    forbid "only optim/mpi may see MPI" 'mpi\.h' "$module" --exclude-dir=mpi
    forbid "public headers must not include a private dependency" \
        'spdlog/|nlohmann/|omp\.h|zlib\.h|png\.h|jpeglib\.h|zip\.h|boost/|unicode/' "$module/include"
    forbid "public headers must stay quick to compile" \
        '(regex|random|iostream|ranges|chrono|thread)>' "$module/include"
    forbid "the bridge to Eigen is opt-in" 'ebb/(core/)?eigen\.hpp' "$module"
done

forbid "train may use only core, optim and io" 'ebb/(ebb|nn|prob|pretrained|onnx)[/.]|\.\./' train
forbid "public headers must not include a private dependency" 'zlib\.h' train/include
for module in "${modules[@]}"; do
    forbid "train stands above the other modules" 'ebb/train[/.]' "$module"
done

forbid "pretrained may use only core, nn and io" 'ebb/(ebb|optim|prob|train|onnx)[/.]|\.\./' pretrained
forbid "public headers must not include a private dependency" 'nlohmann/|boost/|unicode/' pretrained/include
for module in "${modules[@]}" include; do
    forbid "pretrained stands above the other modules" 'ebb/pretrained[/.]' "$module"
done

forbid "a module's sources are its own" '\.\./' onnx
forbid "only onnx/src/files may see ONNX's library or protobuf" 'onnx/[a-z_]+\.h>|google/' onnx --exclude-dir=files

# The floors of core, lowest first. A file belongs to that of its folder, and a public header to the one listed here.
floors=(base tensor kernels tape fusion ops trees transforms solvers)
declare -A public=(
    [base]='error|log|threads'
    [tensor]='bfloat16|dtype|memory|shape'
    [kernels]='instruction_set'
    [tape]='debug|dual|param|real|tensor'
    [ops]='activation|create|einsum|indexing|layout|linalg|log_space|math|matmul|random|rearrange|reduce|sorting'
    [fusion]='none'
    [trees]='params|tree'
    [transforms]='check_gradient|checkpoint|compile|custom_rule|elementwise|gradient|jacobian|mixed_precision|parallel_sum'
    [solvers]='solvers'
)
headers=core/include/ebb/core
for i in "${!floors[@]}"; do
    floor=${floors[i]}
    # Those that are built from ops do not see each other's sources either.
    above=$(printf '%s\n' trees transforms | grep -vx "$floor" | paste -sd'|')
    above="($above)/"
    for upper in "${floors[@]:i+1}"; do
        above+="|(ebb/core/detail/)?$upper/|ebb/core/(${public[$upper]})\.hpp"
    done
    above+='|ebb/core\.hpp|\.\./'
    forbid "$floor must not include from a floor above it" "$above" "core/src/$floor"
    forbid "$floor must not include from a floor above it" "$above" "$headers/detail/$floor"
    for name in ${public[$floor]//|/ }; do
        forbid "$floor must not include from a floor above it" "$above" "$headers/$name.hpp"
    done
done
any_floor=$(IFS='|' && echo "${floors[*]}")
any_public=$(IFS='|' && echo "${public[*]}")
for folder in core/src $headers; do
    [[ -d $folder ]] || continue
    if find "$folder" -type f | grep -vE "^(core/src|$headers/detail)/($any_floor)/|^$headers/($any_public)\.hpp$" >&2; then
        echo "these belong to no floor of core" >&2
        status=1
    fi
done

for module in "${modules[@]}"; do
    forbid "only kernels/tuned is compiled for each instruction set" \
        'ebb/core/detail/kernels/simd|kernels/tuned/' "$module/src" --exclude-dir=tuned
done
if [[ -d tests ]] && grep -rnE 'std::(j?thread|async)\b[^:]' tests --exclude-dir=threads >&2; then
    echo "a test that starts a thread belongs in tests/threads, which runs under ThreadSanitizer" >&2
    status=1
fi
exit $status
