#!/usr/bin/env bash
# kernel_symbols.sh NM OBJECT...: fails if an object that was compiled for a wide instruction set offers the linker
# a function that is not named for that set. The linker could give that copy to code that runs on any processor.
set -euo pipefail

own='::avx(2|512)::|InstructionSet\)[12]|__clang_call_terminate'
symbols=$("$1" --demangle --defined-only "${@:2}")
grep -qE "$own" <<<"$symbols" || {
    echo "no kernel was found in: ${*:2}" >&2
    exit 1
}
if grep -E '^[0-9a-f]+ [TW] ' <<<"$symbols" | grep -vE "$own"; then
    echo "these must be inlined into the kernels, or compiled outside kernels/tuned" >&2
    exit 1
fi
