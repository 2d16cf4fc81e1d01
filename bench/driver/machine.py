"""What a run's figures depend on: the hardware, the versions, and whatever else was running."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from .sides import Side

DISTURBING_CORES = 0.1


def describe(build_dir: Path, peers: Sequence[Side]) -> dict[str, str]:
    processor = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", processor)
    vectors = [name for flag, name in [("avx2", "AVX2"), ("avx512f", "AVX-512")] if flag in processor.split()]
    name = model[1] if model else os.uname().machine
    setup = {"Processor": ", ".join([name, f"{len(os.sched_getaffinity(0))} cores", *vectors[-1:]])}
    for record in build_dir.glob("CMakeFiles/*/CMakeCXXCompiler.cmake"):
        setup["Compiler"] = " ".join(re.findall(r'CMAKE_CXX_COMPILER_(?:ID|VERSION) "(.*)"', record.read_text()))
    if peers:
        setup["Peers"] = ", ".join(peer.version for peer in peers)
    return setup


def rounds_to_bf16() -> bool:
    """Elsewhere ebb's mixed precision changes nothing, and PyTorch's is emulated, which takes minutes."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return "avx512_bf16" in flags or "amx_bf16" in flags or os.environ.get("EBB_FORCE_BF16") == "1"


def _others_seconds() -> float:
    """Processor time of everything but this process and the workers that it has closed."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


class OtherLoad:
    """From its making on. Threads that spin at a barrier lose whole time slices to even a little of it."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._seconds = _others_seconds()

    def describe(self) -> str:
        cores = max(0.0, _others_seconds() - self._seconds) / (time.monotonic() - self._start)
        return f"{cores:.0%} of a core" + (", enough to DISTURB these figures" if cores > DISTURBING_CORES else "")
