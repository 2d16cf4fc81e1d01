#!/usr/bin/env bash
# ./run data against a mirror on disk, with the sample standing in for the whole set.
# shellcheck source=tests/scripts/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

have curl || { say "skipped: curl is missing" && exit 77; }

mkdir mirror
cp data/mnist-sample/*.gz mirror
export XDG_CACHE_HOME="$scratch/a cache" EBB_MNIST_MIRROR=file://$scratch/mirror/
cache=$XDG_CACHE_HOME/ebb/mnist
last=t10k-labels-idx1-ubyte.gz

expect_empty_cache() { [[ -z $(ls -A "$cache") ]] || die "a failed download left files behind"; }

# The sample is not what the real digests describe.
fails_with "does not have the expected SHA-256" ./run data
expect_empty_cache

while read -r _ name; do
    echo "$(gzip -dc "mirror/$name.gz" | sha256sum | cut -d' ' -f1)  $name"
done <"$root/data/mnist.sha256" >data/mnist.sha256

# Three good files do not enter the cache without the fourth, be it missing or cut short.
rm mirror/$last
fails_with "could not get $last" ./run data
head -c -4 data/mnist-sample/$last >mirror/$last
fails_with "could not get $last" ./run data
expect_empty_cache

# Another compression of the same content is accepted.
gzip -dc data/mnist-sample/$last | gzip --fast >mirror/$last
./run data
diff -r mirror "$cache"

# A whole cache needs no mirror, and a damaged file is fetched again.
EBB_MNIST_MIRROR=file://$scratch/nowhere ./run data
echo damaged >"$cache/$last"
./run data
diff -r mirror "$cache"

# The text comes only from a mirror of its own, and is checked too.
[[ ! -e $XDG_CACHE_HOME/ebb/shakespeare ]] || die "the text was fetched without a mirror"
echo "To be" >mirror/input.txt
export EBB_SHAKESPEARE_MIRROR=$EBB_MNIST_MIRROR
fails_with "could not get input.txt" ./run data
(cd mirror && sha256sum input.txt) >data/shakespeare.sha256
./run data
diff mirror/input.txt "$XDG_CACHE_HOME/ebb/shakespeare"

XDG_CACHE_HOME=$scratch/run fails_with "cannot create" ./run data
