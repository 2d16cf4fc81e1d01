#!/usr/bin/env bash
# Downloads the whole of MNIST and the tiny Shakespeare into the user's cache, where the examples look for them.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

(($# == 0)) || die "data takes no arguments; EBB_MNIST_MIRROR and EBB_SHAKESPEARE_MIRROR name other sources"

# has_digest FILE DIGEST. Mirrors compress differently, so the digest is that of the content.
has_digest() {
    local found
    found=$(gzip --decompress --force --stdout "$1" 2>/dev/null | sha256sum) && [[ ${found%% *} == "$2" ]]
}

# download NAME DIGEST MIRROR..., into the staging folder.
download() {
    local mirror
    have curl || die "downloading needs curl"
    for mirror in "${@:3}"; do
        say "downloading ${mirror%/}/$1"
        curl --fail --silent --show-error --location --globoff --connect-timeout 20 --speed-time 60 \
            --max-filesize 64M --output "$staging/$1" --url "${mirror%/}/$1" || continue
        has_digest "$staging/$1" "$2" && return
        say "${mirror%/}/$1 does not have the expected SHA-256"
    done
    die "could not get $1; $cache is unchanged"
}

# fetch SET SUFFIX MIRROR...: the files of data/SET.sha256. They enter the cache by renaming, and only when all have
# arrived and been checked.
fetch() (
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/ebb/$1
    mkdir -p "$cache" 2>/dev/null || die "cannot create $cache"
    staging=$(mktemp -d "$cache/.download.XXXXXX" 2>/dev/null) || die "cannot write to $cache"
    trap 'rm -rf "$staging"' EXIT
    while read -r digest name; do
        has_digest "$cache/$name$2" "$digest" || download "$name$2" "$digest" "${@:3}"
    done <"$root/data/$1.sha256"
    find "$staging" -type f -exec mv -f -t "$cache" {} +
    say "$1 is in $cache"
)

# Whoever names a mirror may have no other way out, so then only the sets that have one are fetched.
if [[ ${EBB_MNIST_MIRROR:-}${EBB_SHAKESPEARE_MIRROR:-} ]]; then
    [[ -z ${EBB_MNIST_MIRROR:-} ]] || fetch mnist .gz "$EBB_MNIST_MIRROR"
    [[ -z ${EBB_SHAKESPEARE_MIRROR:-} ]] || fetch shakespeare "" "$EBB_SHAKESPEARE_MIRROR"
else
    fetch mnist .gz https://ossci-datasets.s3.amazonaws.com/mnist https://storage.googleapis.com/cvdf-datasets/mnist
    fetch shakespeare "" https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare
fi
