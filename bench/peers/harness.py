"""Measures the cases of a Python peer for the driver: the twin of harness/harness.cpp."""

import ctypes
import gc
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from problems import Array, uniform

SHORTEST_SAMPLE = 1e-3

Outcome = tuple[Any, Sequence[Any]]  # A value, and arrays that NumPy can read.
Fields = dict[str, Sequence[float]]


@dataclass
class Case:
    """`call` is timed, and must have finished its work when it returns. `read` runs off the clock."""

    call: Callable[[], Any]
    read: Callable[[Any], Outcome]
    batch: int = 1


def _status_bytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * float(line.split()[1]) for line in lines if line.startswith(field))


def _time_batch(case: Case) -> float:
    call = case.call
    start = time.perf_counter()
    for _ in range(case.batch):
        call()
    return time.perf_counter() - start


@lru_cache(maxsize=32)
def _direction(stream: int, bits: int) -> Array:
    return uniform(stream, [1 << bits])


def _digest(arrays: Sequence[Any]) -> list[float]:
    figures: list[float] = []
    for array in arrays:
        flat = np.asarray(array, dtype=np.float64).ravel()
        others = [flat, *(_direction(stream, flat.size.bit_length())[: flat.size] for stream in (1000, 1001))]
        squares, first, second = (float(np.einsum("i,i", flat, other)) for other in others)
        figures += [flat.size, squares**0.5, first, second]
    return figures


def _first_calls(case: Case) -> Fields:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS:")
    first_call = _time_batch(case)
    peak = _status_bytes("VmHWM:") - before
    value, arrays = case.read(case.call())
    return {"first_call": [first_call], "peak_bytes": [peak], "value": [float(value)], "digest": _digest(arrays)}


def _sample(case: Case, seconds: float) -> Fields:
    samples: list[float] = []
    cpu_samples: list[float] = []
    spent = 0.0
    gc.disable()
    while spent < seconds or not samples:
        start = time.process_time()
        elapsed = _time_batch(case)
        spent += elapsed
        if elapsed < SHORTEST_SAMPLE:
            case.batch *= 2
        else:
            samples.append(elapsed / case.batch)
            cpu_samples.append((time.process_time() - start) / case.batch)
    gc.enable()
    return {"samples": samples, "cpu_samples": cpu_samples}


def serve(suite: Mapping[str, Callable[[], Case]]) -> None:
    """Answers the requests that driver/worker.py describes, until standard input ends."""
    replies, sys.stdout = sys.stdout, sys.stderr  # What a library prints is no reply.
    opened: dict[str, Case] = {}

    def answer(request: list[str]) -> Fields:
        match request:
            case ["list"]:
                return {name: [] for name in suite}
            case ["open", name]:
                opened[name] = suite[name]()
                return _first_calls(opened[name])
            case ["time", name, seconds]:
                return _sample(opened[name], float(seconds))
            case ["heap", _]:
                return {}
            case ["close", name]:
                del opened[name]
                return {}
        raise ValueError(f"unknown request {request}")

    for line in sys.stdin:
        try:
            reply = " ".join(f"{key}={','.join(map(str, values))}" for key, values in answer(line.split()).items())
        except Exception as error:
            traceback.print_exc()
            reply = f"error {type(error).__name__}"
        print(reply, file=replies, flush=True)
