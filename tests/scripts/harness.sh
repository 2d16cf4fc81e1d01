# shellcheck shell=bash
# Leaves a test in a scratch folder that holds a copy of ./run and its scripts.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$root"/{run,scripts,third_party,data} "$scratch"
cd "$scratch"

# fails_with TEXT COMMAND...
fails_with() {
    local output
    if output=$("${@:2}" 2>&1); then die "should have failed: ${*:2}"; fi
    [[ $output == *"$1"* ]] || die "expected '$1' from ${*:2}, and got: $output"
}
