#!/usr/bin/env bash
# ./run refuses a bad command line before it installs anything, and says what it installs.
# shellcheck source=tests/scripts/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

mkdir examples bin
touch examples/{mlp,ode}.cpp
unset EBB_DEPS EBB_MPI

# Stand-ins, so that nothing is installed whatever ./run does.
stand_in() { printf '#!/bin/sh\n%s\n' "$2" >"bin/$1" && chmod +x "bin/$1"; }
stand_in micromamba 'exit 1'
stand_in apt-get 'exit 1'
stand_in sudo 'exit 1'
stand_in dpkg-query 'case "$*" in *libdnnl-dev) exit 1 ;; *) printf installed ;; esac'
PATH=$scratch/bin:$PATH

[[ $(./run help) == *"(mlp ode)"* ]] || die "the help does not list the examples"
fails_with "neither a command nor an example" ./run mpl
fails_with "install takes one argument" ./run install
fails_with "cannot create" ./run install run/prefix
fails_with "takes asan or tsan" ./run sanitize msan
fails_with "no folder 'nm' in tests" ./run test nm
fails_with "positive whole number" ./run fuzz soon
fails_with "only gpt, mlp and vae" ./run ode --ranks 2
for ranks in 0 -1 two 1.5 ""; do
    fails_with "positive whole number" ./run mlp --ranks "$ranks"
    fails_with "positive whole number" ./run mlp "--ranks=$ranks"
done
fails_with "positive whole number" ./run mlp --ranks

EBB_DEPS=pip fails_with "must be conda or system" ./run mlp
EBB_DEPS=system fails_with "sudo apt-get install libdnnl-dev" ./run mlp </dev/null
fails_with "could not install from conda-forge" ./run mlp
[[ ! -e .deps/base/.installed ]] || die "a failed installation was marked as done"
