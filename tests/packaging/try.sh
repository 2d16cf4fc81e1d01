#!/usr/bin/env bash
# Uses ebb from outside the checkout, in each way that it is delivered, and trains the MLP there.
set -euo pipefail
# shellcheck source=scripts/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/build.sh"

all_ways=(find_package modules pkg-config pretrained mpi onnx shared fetch archive deb)

usage() {
    cat <<END
Usage: tests/packaging/try.sh [WAY...]      all of them, unless some are named

  find_package  ./run install, then a CMake project with the system's compiler
  modules       the same with core, nn and optim alone, and io's libraries hidden
  pkg-config    ./run install, then one compiler command
  pretrained    find_package(ebb COMPONENTS pretrained); likewise mpi and onnx
  shared        find_package and pkg-config, from a shared library
  fetch         FetchContent of the last commit by its git URL, with Clang and ONNX, as a shared library
  archive, deb  ./run package, unpacked; nothing is installed in the system

The first seven follow EBB_DEPS. The others always use the system's libraries.
END
}

# build_outside [CMAKE FLAG...]
build_outside() {
    rm -rf outside-build
    cmake -S outside -B outside-build -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@" >configure.log ||
        die "the outside project does not configure: $(<configure.log)"
    cmake --build outside-build
    outside-build/train_mlp "$root/data/mnist-sample"

    local command
    command=$(grep '"command".*train_mlp\.dir' outside-build/compile_commands.json)
    [[ ! $command =~ \ -(O|W|march|mcpu|ffp|fno-|fopenmp|DEigen|DNDEBUG) ]] || die "ebb changed its user's flags: $command"
}

use_by_cmake() {
    build_outside "-DCMAKE_PREFIX_PATH=$1" "${@:2}"
}

use_by_pkg_config() {
    local folder flags
    folder=$(dirname "$(find "$1" -name ebb.pc)")
    read -ra flags < <(PKG_CONFIG_PATH=$folder pkg-config --cflags --libs ebb)
    c++ -std=c++20 -DWITH_pretrained outside/train_mlp.cpp "${flags[@]}" "-Wl,-rpath,$folder/.." -o train_mlp
    ./train_mlp "$root/data/mnist-sample"
}

# With an empty cache, the programs must find the sample that was installed beside them.
use_programs() {
    local output
    output=$(XDG_CACHE_HOME=$PWD/no-cache "$1/bin/mlp" --epochs 1 --out out 2>&1) || die "mlp failed: $output"
    [[ $output == *"test accuracy"* ]] || die "mlp did not finish: $output"
    [[ $output != *"$root/data"* ]] || die "mlp read the checkout's sample, not its own: $output"
    "$1/bin/vae" --help >/dev/null
    "$1/bin/tabular" --help >/dev/null
}

# The copy is moved, since an installation should not depend on where it was put.
install_copy() {
    "$root/run" install first-place
    mv first-place prefix
}

try_find_package() {
    install_copy
    use_by_cmake "$PWD/prefix"
    use_programs "$PWD/prefix"
}

try_modules() {
    install_copy
    use_by_cmake "$PWD/prefix" '-DCOMPONENT=core;nn;optim' -DCMAKE_DISABLE_FIND_PACKAGE_{ICU,JPEG,PNG,ZLIB}=ON
    ! ldd outside-build/train_mlp | grep -E 'libicu|libzip|libjpeg|libpng' || die "the program needs io's libraries"
}

try_pkg-config() {
    install_copy
    use_by_pkg_config "$PWD/prefix"
}

try_pretrained() {
    install_copy
    use_by_cmake "$PWD/prefix" -DCOMPONENT=pretrained
}

try_mpi() {
    EBB_MPI=1 install_copy
    use_by_cmake "$PWD/prefix" -DCOMPONENT=mpi
}

try_onnx() {
    EBB_ONNX=1 install_copy
    use_by_cmake "$PWD/prefix" -DCOMPONENT=onnx
}

try_shared() {
    # In a subshell, which keeps the conda route's compiler off the outside project's PATH.
    (
        configure shared
        build ebb_installed
        cmake --install "$build_dir" --prefix "$PWD/prefix" >/dev/null
    )
    use_by_cmake "$PWD/prefix"
    use_by_pkg_config "$PWD/prefix"
    use_programs "$PWD/prefix"
}

try_fetch() {
    require_packages clang
    require_packages onnx
    build_outside "-DGIT_URL=file://$root" "-DGIT_TAG=$(git -C "$root" rev-parse HEAD)" \
        -DCMAKE_CXX_COMPILER=clang++ -DBUILD_SHARED_LIBS=ON -DEBB_ONNX=ON -DCOMPONENT=onnx
    ! grep -E '"file".*ebb-src/(tests|examples|bench)/' outside-build/compile_commands.json ||
        die "ebb added more than its library to its user's build"
    grep -qx 'CMAKE_BUILD_TYPE:STRING=' outside-build/CMakeCache.txt || die "ebb set its user's build type"
}

make_packages() {
    rm -rf "$root/build/packages"
    "$root/run" package
    ! grep -E -- '-m(arch|cpu)=native' "$root/build/system-package/compile_commands.json" ||
        die "the packages are tuned for this machine"
}

try_archive() {
    make_packages
    mkdir prefix
    tar --extract --strip-components=1 --directory prefix --file "$root"/build/packages/ebb-*.tar.gz
    use_by_cmake "$PWD/prefix"
    use_programs "$PWD/prefix"
}

try_deb() {
    make_packages
    apt-get install --simulate "$root"/build/packages/ebb_*.deb >/dev/null
    dpkg-deb --extract "$root"/build/packages/ebb_*.deb unpacked
    use_by_cmake "$PWD/unpacked/usr"
    use_by_pkg_config "$PWD/unpacked/usr"
    use_programs "$PWD/unpacked/usr"
}

[[ ${1:-} != --help ]] || { usage && exit; }
(($#)) || set -- "${all_ways[@]}"
for way; do
    [[ " ${all_ways[*]} " == *" $way "* ]] || die "there is no way '$way'; --help lists them"
done

require_packages base
require_packages trials
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for way; do
    say "trying $way"
    mkdir -p "$scratch/$way"
    cd "$scratch/$way"
    cp -r "$root/tests/packaging/outside" .
    "try_$way"
done
say "these ways work: $*"
