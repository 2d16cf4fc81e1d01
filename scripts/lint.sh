#!/usr/bin/env bash
# lint.sh [CHECK [FILE...]]: runs one of the checks below, or all of them.
set -euo pipefail
# shellcheck source=scripts/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

checks=(format layering docs python shell tidy)

# each_file PATTERN... : the files of the project that match, new ones too, one to a line.
each_file() {
    local file
    git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
        if [[ -f $file ]]; then echo "$file"; fi
    done
}

check_format() {
    each_file '*.cpp' '*.hpp' | xargs -rd'\n' clang-format-14 --dry-run --Werror
}

check_layering() {
    scripts/layering.sh
}

check_docs() {
    scripts/docs.sh
}

check_python() {
    have ruff || die "ruff is missing, and Debian 12 has no package of it: install it, or use the conda route"
    local folder status=0
    ruff check --quiet . || status=1
    ruff format --quiet --diff . || status=1
    # Scripts import their neighbours, so each folder is a program of its own.
    while read -r folder; do
        mypy --no-error-summary "$folder"/*.py || status=1
    done < <(each_file '*.py' | xargs -rd'\n' dirname | sort -u)
    return $status
}

check_shell() {
    each_file run .ci/run '*.sh' | xargs -rd'\n' shellcheck --external-sources
}

check_tidy() {
    local compiler=clang++-14 tidy=clang-tidy-14
    if [[ $route == conda ]]; then
        compiler=$environments/lint/bin/clang++
        tidy=$environments/lint/bin/clang-tidy
    fi
    EBB_MPI=1 EBB_ONNX=1 configure lint "-DCMAKE_CXX_COMPILER=$compiler"
    # Brings the compile commands up to date with files that have come or gone.
    cmake --build "$build_dir" --target build.ninja >/dev/null
    python3 "$root/scripts/tidy.py" --clang-tidy "$tidy" --jobs "$CMAKE_BUILD_PARALLEL_LEVEL" "$build_dir" "$@"
}

if (($#)); then
    [[ " ${checks[*]} " == *" $1 "* ]] || die "lint takes one of: ${checks[*]}"
    require lint
    [[ $1 == tidy ]] || cd "$root"
    "check_$1" "${@:2}"
else
    require lint
    failed=()
    for check in "${checks[@]}"; do
        say "lint: $check"
        "${BASH_SOURCE[0]}" "$check" || failed+=("$check")
    done
    ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
    say "lint passed"
fi
