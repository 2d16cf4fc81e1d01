"""What a run measured, and its JSON form."""

import json
import math
import statistics
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

Section = Literal["workloads", "distributions", "cliffs", "tape", "sweep"]


@dataclass(frozen=True)
class Timing:
    """One variant of one side. Times are seconds per call; `spread` is the interquartile range over the median."""

    side: str
    variant: str
    median: float
    spread: float
    samples: int
    first_call: float
    peak_bytes: float | None
    allocations: float | None
    bytes: float | None
    flops: float | None
    on_one_thread: float | None = None  # The median of the same case on one thread, in the same stretch of time.

    @property
    def label(self) -> str:
        return f"{self.side} {self.variant}" if self.side in {"pytorch", "limit"} else self.side


@dataclass(frozen=True)
class Comparison:
    """Every side of one workload, from one stretch of time."""

    section: Section
    workload: str
    sizes: list[int]
    threads: int
    timings: list[Timing]

    def of(self, side: str) -> list[Timing]:
        return [timing for timing in self.timings if timing.side == side]

    def variant(self, name: str) -> Timing | None:
        return next((timing for timing in self.of("ebb") if timing.variant == name), None)

    def fastest(self, side: str | None = None) -> Timing | None:
        """Of one side, or else of all the peers."""
        peers = [timing for timing in self.timings if timing.side not in {"ebb", "limit"}]
        return min(self.of(side) if side else peers, key=lambda timing: timing.median, default=None)


@dataclass
class Results:
    setup: dict[str, str]
    peak_flops: dict[int, float] = field(default_factory=dict)  # In f32, by thread count.
    comparisons: list[Comparison] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def section(self, name: Section, threads: int | None = None) -> Iterator[Comparison]:
        return (each for each in self.comparisons if each.section == name and threads in {None, each.threads})

    @property
    def thread_counts(self) -> list[int]:
        return sorted({comparison.threads for comparison in self.comparisons})

    def add(self, later: "Results") -> None:
        """Takes in a later run, whose comparisons replace ours of the same thing."""
        both = self.comparisons + later.comparisons
        self.comparisons = list({(c.section, c.workload, *c.sizes, c.threads): c for c in both}.values())
        self.setup |= later.setup
        self.peak_flops = later.peak_flops | self.peak_flops
        self.failures += later.failures


def quartile_spread(samples: list[float]) -> float:
    if len(samples) < 2:
        return 0.0
    low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
    return (high - low) / median


def known(numbers: list[float] | None) -> float | None:
    return numbers[0] if numbers and math.isfinite(numbers[0]) else None


def save(results: Results, summary: dict[str, object], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(results) | summary, indent=1) + "\n")


def load(path: Path) -> Results:
    saved = json.loads(path.read_text())
    comparisons = [
        Comparison(**each | {"timings": [Timing(**timing) for timing in each["timings"]]})
        for each in saved["comparisons"]
    ]
    peaks = {int(threads): flops for threads, flops in saved["peak_flops"].items()}
    return Results(saved["setup"], peaks, comparisons, saved["failures"])
