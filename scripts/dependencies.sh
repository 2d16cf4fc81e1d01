# shellcheck shell=bash
# The two routes to the dependencies: conda-forge environments in .deps/, or the system's packages.
# Both know the groups base, mpi, onnx, lint and docs, which third_party/ declares. Conda has openblas too.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

environments=$root/.deps

find_conda() {
    type -P micromamba || type -P mamba || type -P conda
}

# Sets `route` to conda or system.
choose_route() {
    case ${EBB_DEPS:-} in
    conda | system) route=$EBB_DEPS ;;
    "") if find_conda >/dev/null; then route=conda; else route=system; fi ;;
    *) die "EBB_DEPS must be conda or system, not '$EBB_DEPS'" ;;
    esac
}

# require GROUP: installs the group if need be, and puts its programs on the PATH.
require() {
    choose_route
    if [[ $route == conda ]]; then require_environment "$1"; else require_packages "$1"; fi
}

require_environment() {
    local group=$1 prefix=$environments/$1 file=$root/third_party/environment-$1.yml conda
    [[ $group == base ]] && file=$root/third_party/environment.yml

    # The stamp is written last, so that an interrupted installation starts over. It names the
    # prefix because an environment cannot be moved.
    local stamp=$prefix/.installed wanted
    wanted=$(echo "$prefix" && cat "$file")
    if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
        conda=$(find_conda) || die "the conda route needs micromamba, mamba or conda on the PATH"
        [[ $prefix != *[[:space:]]* ]] ||
            die "conda's compilers do not work under a path with spaces: move the checkout, or set EBB_DEPS=system"
        say "installing ${file#"$root"/} from conda-forge into ${prefix#"$root"/}"
        # Packages keep their own timestamps, so a build would not notice that they had changed.
        if [[ -f $stamp ]]; then rm -rf "$root"/build/conda "$root"/build/conda-*; fi
        rm -rf "$prefix"
        CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$conda" env create --quiet --prefix "$prefix" --file "$file" >&2 ||
            die "could not install from conda-forge; EBB_DEPS=system uses the system's packages instead"
        echo "$wanted" >"$stamp"
    fi
    PATH=$prefix/bin:$PATH
}

require_packages() {
    local group=$1 package missing=()
    # Without dpkg the packages have other names. CMake then says what it cannot find.
    have dpkg-query || return 0
    for package in $(packages_of "$group"); do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    local advice="install them with: sudo apt-get install ${missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
    if ((EUID)); then
        # sudo may ask for a password only where there is someone to type it.
        if have sudo && { [[ -t 0 ]] || sudo --non-interactive true 2>/dev/null; }; then
            apt=(sudo "${apt[@]}")
        else
            die "some packages are missing; $advice"
        fi
    fi
    say "installing with apt-get: ${missing[*]}"
    "${apt[@]}" update >&2 || say "apt-get update failed; trying with the lists at hand"
    "${apt[@]}" install --no-install-recommends "${missing[@]}" >&2 || die "apt-get failed; $advice"
}

packages_of() {
    sed -n "s/^$1: //p" "$root/third_party/debian-packages.txt"
}
