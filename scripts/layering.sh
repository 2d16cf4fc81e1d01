#!/usr/bin/env bash
# Checks that the folders under the current one include only what the architecture allows.
set -euo pipefail

modules=(core nn optim io prob)
status=0

# forbid REASON HEADERS FOLDER [GREP FLAG...], where HEADERS matches the start of an included path.
forbid() {
    local found
    [[ -d $3 ]] || return 0
    found=$(grep -rnE --include='*.[ch]pp' "${@:4}" "^\s*#\s*include\s*[<\"]($2)" "$3") || return 0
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
        'spdlog/|nlohmann/|omp\.h|zlib\.h|png\.h|unicode/' "$module/include"
    forbid "public headers must stay quick to compile" \
        '(regex|random|iostream|ranges|chrono|thread)>' "$module/include"
    forbid "the bridge to Eigen is opt-in" 'ebb/(core/)?eigen\.hpp' "$module"
done
exit $status
