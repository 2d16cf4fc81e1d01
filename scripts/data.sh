#!/usr/bin/env bash
# Downloads the whole of MNIST into the user's cache, where the examples look for it.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

(($# == 0)) || die "data takes no arguments; EBB_MNIST_MIRROR names another source"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/ebb/mnist
mirrors=(https://ossci-datasets.s3.amazonaws.com/mnist https://storage.googleapis.com/cvdf-datasets/mnist)
if [[ ${EBB_MNIST_MIRROR:-} ]]; then mirrors=("${EBB_MNIST_MIRROR%/}"); fi

# has_digest FILE DIGEST. Mirrors compress differently, so the digest is that of the content.
has_digest() {
    local found
    found=$(gzip --decompress --stdout "$1" 2>/dev/null | sha256sum) && [[ ${found%% *} == "$2" ]]
}

# download NAME DIGEST, into the staging folder.
download() {
    local mirror
    have curl || die "downloading needs curl"
    for mirror in "${mirrors[@]}"; do
        say "downloading $mirror/$1"
        curl --fail --silent --show-error --location --globoff --connect-timeout 20 --speed-time 60 \
            --max-filesize 64M --output "$staging/$1" --url "$mirror/$1" || continue
        has_digest "$staging/$1" "$2" && return
        say "$mirror/$1 does not have the expected SHA-256"
    done
    die "could not get $1; $cache is unchanged"
}

# Files enter the cache by renaming, and only when all have arrived and been checked.
mkdir -p "$cache" 2>/dev/null || die "cannot create $cache"
staging=$(mktemp -d "$cache/.download.XXXXXX" 2>/dev/null) || die "cannot write to $cache"
trap 'rm -rf "$staging"' EXIT

while read -r digest name; do
    has_digest "$cache/$name.gz" "$digest" || download "$name.gz" "$digest"
done <"$root/data/mnist.sha256"
find "$staging" -type f -exec mv -f -t "$cache" {} +
say "MNIST is in $cache"
