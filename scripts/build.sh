# shellcheck shell=bash
# Configuring and building, on either route.

# shellcheck source=scripts/dependencies.sh
source "$(dirname "${BASH_SOURCE[0]}")/dependencies.sh"

export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}
export CCACHE_DEPEND=1 # or ccache would preprocess each source apart before compiling it

# component GROUP SWITCH PREFIX_OPTION: adds to `flags` what an optional part of the library needs.
component() {
    case ${!2:-} in
    1)
        require "$1"
        flags+=("-D$2=ON")
        if [[ $route == conda ]]; then flags+=("-D$3=$environments/$1"); fi
        ;;
    0) flags+=("-D$2=OFF") ;;
    "") ;; # As in the last build, which saves recompiling the examples.
    *) die "$2 must be 0 or 1, not '${!2}'" ;;
    esac
}

# configure PRESET [CMAKE FLAG...]: sets `build_dir` to build/<route>, or build/<route>-<preset>.
configure() {
    local preset=$1 flags=() extra
    require base
    build_dir=$root/build/$route
    [[ $preset == release ]] || build_dir+=-$preset

    if [[ $route == conda ]]; then
        require openblas
        flags+=("-DCMAKE_PREFIX_PATH=$environments/base" "-DCMAKE_CXX_COMPILER=$environments/base/bin/g++")
    fi
    if have ccache; then flags+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
    component mpi EBB_MPI MPI_HOME
    component onnx EBB_ONNX EBB_ONNX_PREFIX
    read -ra extra <<<"${EBB_CMAKE_FLAGS:-}"
    flags+=("${@:2}" "${extra[@]}")

    have cmake || die "CMake 3.25 or later is missing; third_party/README.md lists what ebb needs"
    local stamp=$build_dir/.configured log=$build_dir/configure.log
    [[ -f $stamp && $(<"$stamp") == "${flags[*]}" && $stamp -nt $root/CMakePresets.json ]] && return
    say "configuring ${build_dir#"$root"/}"
    mkdir -p "$build_dir"
    rm -f "$stamp"
    if ! cmake -S "$root" -B "$build_dir" --preset "$preset" "${flags[@]}" >"$log" 2>&1; then
        cat "$log" >&2
        die "CMake failed; third_party/README.md lists what ebb needs"
    fi
    echo "${flags[*]}" >"$stamp"
}

# build [TARGET...]
build() {
    cmake --build "$build_dir" --target "${@:-all}" >&2
}
