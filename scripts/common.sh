# shellcheck shell=bash disable=SC2034
# What every script here starts from.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)

# Our own messages go to standard error, which leaves standard output to the program that is run.
say() { printf 'ebb: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

have() { command -v "$1" >/dev/null; }

# expect_count WHAT VALUE
expect_count() {
    [[ $2 =~ ^[1-9][0-9]{0,5}$ ]] || die "$1 takes a positive whole number, and got $2"
}
