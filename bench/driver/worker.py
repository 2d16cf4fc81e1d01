"""One process of one side, pinned to its cores.

A request is a line on its standard input. The reply is a line of `key=number,number,...` fields, or `error MESSAGE`.

    list                  one key for each case, named `workload/variant`
    open CASE [SIZE...]   builds the inputs and calls twice: first_call, peak_bytes, flops, value, digest
    time CASE SECONDS     samples, each in seconds per call, and cpu_samples: the same in processor time
    heap CASE             allocations and bytes per call, where the side can count them
    close CASE
"""

import os
import signal
import subprocess

from .sides import BenchError, Side

Reply = dict[str, list[float]]

# Where glibc's thresholds settle once a process has freed a large block. In a fresh one, a peer that allocates its
# temporaries would fault their pages in on every call, and look several times slower than it is.
SETTLED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}


def cores(threads: int) -> list[int]:
    allowed = sorted(os.sched_getaffinity(0))
    if not 1 <= threads <= len(allowed):
        raise BenchError(f"{threads} threads were asked for, but this process may use 1 to {len(allowed)} cores")
    return allowed[-threads:]  # The first core takes the most interrupts.


class Worker:
    """Stopped between requests, because idle OpenMP threads spin, and would take time from the next side."""

    def __init__(self, side: Side, threads: int) -> None:
        self.side = side
        limits = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
        self._process = subprocess.Popen(
            ["taskset", "-c", ",".join(map(str, cores(threads))), *side.command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**SETTLED_MALLOC, **os.environ, **limits, **side.variables},
        )

    def ask(self, *words: object) -> Reply:
        request = " ".join(map(str, words))
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.send_signal(signal.SIGCONT)
        try:
            os.write(self._process.stdin.fileno(), f"{request}\n".encode())
            line: str = self._process.stdout.readline()
        except BrokenPipeError:
            line = ""
        if not line:
            raise BenchError(f"{self.side.name} ended with status {self._process.wait()} on `{request}`")
        self._process.send_signal(signal.SIGSTOP)
        if line.startswith("error "):
            raise BenchError(f"{self.side.name} failed on `{request}`: {line.removeprefix('error ').strip()}")
        fields = (field.split("=") for field in line.split())
        return {key: [float(number) for number in numbers.split(",") if number] for key, numbers in fields}

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
