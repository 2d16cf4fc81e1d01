"""Checks and times the sides of a workload in turn, on one thread count."""

import statistics
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from .check import disagreement
from .results import Comparison, Results, Section, Timing, known, quartile_spread
from .sides import BenchError, Side
from .worker import Reply, Worker


@dataclass(frozen=True)
class Pace:
    """Each case gets about `seconds`, in at least `rounds` turns. A turn is at least one call."""

    rounds: int
    seconds: float


@dataclass
class _OpenCase:
    worker: Worker
    name: str
    opened: Reply
    samples: list[float] = field(default_factory=list)
    serial: "_OpenCase | None" = None

    def timing(self, count_heap: bool) -> Timing:
        heap = self.worker.ask("heap", self.name) if count_heap else {}
        return Timing(
            side=self.worker.side.name,
            variant=self.name.partition("/")[2],
            median=statistics.median(self.samples or self.opened["first_call"]),
            spread=quartile_spread(self.samples),
            samples=len(self.samples),
            first_call=self.opened["first_call"][0],
            peak_bytes=known(self.opened["peak_bytes"]),
            allocations=known(heap.get("allocations")),
            bytes=known(heap.get("bytes")),
            flops=known(self.opened.get("flops")) or None,
            on_one_thread=statistics.median(self.serial.samples) if self.serial else None,
        )


class Session:
    """A case that fails, or disagrees with ebb, is left out of the timings and goes into `results.failures`."""

    def __init__(self, sides: Sequence[Side], threads: int, results: Results) -> None:
        self._sides = sides
        self._threads = threads
        self._results = results
        self._lasting: dict[str, Worker] = {}
        self._cases: dict[str, list[str]] = {}

    def close(self) -> None:
        for worker in self._lasting.values():
            worker.close()

    def cases(self, side: Side) -> list[str]:
        if side.name not in self._cases:
            self._cases[side.name] = list(self._lasting_worker(side).ask("list"))
        return self._cases[side.name]

    def measure_peak(self) -> None:
        """The peak is the best that the machine does, so it is taken from the fastest sample so far."""
        worker = self._lasting_worker(next(side for side in self._sides if side.name == "limit"))
        (flops,) = worker.ask("open", "fma_peak/f32")["flops"]
        peak = flops / min(worker.ask("time", "fma_peak/f32", 0.2)["samples"])
        worker.ask("close", "fma_peak/f32")
        self._results.peak_flops[self._threads] = max(peak, self._results.peak_flops.get(self._threads, 0))

    def compare(
        self,
        section: Section,
        workload: str,
        pace: Pace,
        tolerance: float | None,
        sizes: Sequence[int] = (),
        sides: Collection[str] | None = None,
    ) -> None:
        # First calls and memory mean something only in a fresh process. The other sections report neither.
        fresh = section in {"workloads", "tape"}
        wanted = [
            (side, name)
            for side in self._sides
            if sides is None or side.name in sides
            for name in self.cases(side)
            if name.startswith(f"{workload}/") and (section == "workloads" or not name.endswith("/compiled"))
        ]
        where = " ".join([workload, *map(str, sizes), f"on {self._threads} thread(s)"])
        with ExitStack() as cleanup:
            cases: list[_OpenCase] = []
            for side, name in wanted:
                try:
                    case = self._open(side, name, sizes, fresh and not side.slow_to_start, cleanup)
                    if tolerance is not None and cases and not name.endswith("/products"):
                        _require_agreement(cases[0], case, tolerance)
                    if section == "workloads" and side.name == "ebb" and self._threads > 1:
                        case.serial = _open_apart(Worker(side, 1), name, sizes, cleanup)
                    cases.append(case)
                except BenchError as error:
                    self._results.failures.append(f"{where}: {error}")
            try:
                _take_turns([*cases, *(case.serial for case in cases if case.serial)], pace)
                timings = [case.timing(count_heap=section == "workloads") for case in cases]
            except BenchError as error:
                self._results.failures.append(f"{where}: {error}")
                return
        if any(timing.side == "ebb" for timing in timings):
            self._results.comparisons.append(Comparison(section, workload, list(sizes), self._threads, timings))

    def _lasting_worker(self, side: Side) -> Worker:
        if side.name not in self._lasting or not self._lasting[side.name].alive:
            self._lasting[side.name] = Worker(side, self._threads)
        return self._lasting[side.name]

    def _open(self, side: Side, name: str, sizes: Sequence[int], fresh: bool, cleanup: ExitStack) -> _OpenCase:
        if fresh:
            return _open_apart(Worker(side, self._threads), name, sizes, cleanup)
        worker = self._lasting_worker(side)
        case = _OpenCase(worker, name, worker.ask("open", name, *sizes))
        cleanup.callback(_close_case, case)
        return case


def _open_apart(worker: Worker, name: str, sizes: Sequence[int], cleanup: ExitStack) -> _OpenCase:
    cleanup.callback(worker.close)
    return _OpenCase(worker, name, worker.ask("open", name, *sizes))


def _take_turns(cases: Sequence[_OpenCase], pace: Pace) -> None:
    """A machine's speed changes many times a second, so turns are short and many, unless the calls are slow."""
    most = 4 * pace.rounds
    deadline = time.monotonic() + 3 * pace.seconds * len(cases)
    for turn in range(most):
        if turn >= pace.rounds and time.monotonic() > deadline:
            return
        for case in cases:
            case.samples += case.worker.ask("time", case.name, pace.seconds / most)["samples"]


def _close_case(case: _OpenCase) -> None:
    with suppress(BenchError):  # Its process has ended, which is reported where that was first seen.
        case.worker.ask("close", case.name)


def _require_agreement(reference: _OpenCase, case: _OpenCase, tolerance: float) -> None:
    reason = disagreement(reference.opened, case.opened, tolerance)
    if reason is not None:
        raise BenchError(f"{case.worker.side.name}'s {case.name} disagrees with {reference.name}: {reason}")
