"""The survey of single ops: checks and times each case of bench/survey beside PyTorch, and reports those behind."""

import statistics
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from .check import disagreement
from .sides import BenchError
from .table import Table, amount, duration, times
from .worker import Reply, Worker

LIMIT = 1.3  # ebb is behind if it takes this many times PyTorch's time or memory.
MEMORY_SLACK = 4 << 20  # The resident set moves in huge pages, so a smaller difference says nothing.


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory: float


@dataclass(frozen=True)
class Surveyed:
    case: str
    ours: Cost
    theirs: Cost | None

    @property
    def ratio(self) -> float:
        """PyTorch's time over ebb's."""
        return self.theirs.seconds / self.ours.seconds if self.theirs else 1

    @property
    def behind(self) -> list[str]:
        heavy = self.theirs is not None and self.ours.memory > LIMIT * self.theirs.memory + MEMORY_SLACK
        return ["time"] * (self.ratio < 1 / LIMIT) + ["memory"] * heavy


def _tolerance(case: str) -> float:
    if case.startswith("random/"):
        return 3e-2
    if case.startswith("images/resize_images") and ":u8" in case:
        return 1e-2  # PyTorch rounds to whole levels after each axis.
    if "mixed_precision" in case:
        return 2e-2
    return 1e-7 if ":f64" in case and "cast" not in case else 1e-3


def _layouts(case: str) -> list[str]:
    """PyTorch is given the better of its layouts for images."""
    has_images = case.startswith("images/") and case.partition("(")[2].partition(":")[0].count("x") == 3
    return [case, f"{case}@channels_last"] if has_images else [case]


def measure(case: str, ebb: Worker, pytorch: Worker | None, threads: int, effort: float) -> Surveyed:
    """The best of some turns. On one thread the clock is the processor's, which other programs disturb less."""
    entrants = [(ebb, case)] + ([(pytorch, name) for name in _layouts(case)] if pytorch else [])
    with ExitStack() as cleanup:
        opened: list[Reply] = []
        for worker, name in entrants:
            opened.append(worker.ask("open", name))
            cleanup.callback(worker.ask, "close", name)
            if reason := disagreement(opened[0], opened[-1], _tolerance(case)):
                raise BenchError(f"PyTorch's {name} disagrees: {reason}")
        samples: list[list[float]] = [[] for _ in entrants]
        for _ in range(max(2, round(6 * effort))):
            for taken, (worker, name) in zip(samples, entrants, strict=True):
                taken += worker.ask("time", name, 0.015)["cpu_samples" if threads == 1 else "samples"]
    ours, *theirs = (Cost(min(taken), reply["peak_bytes"][0]) for taken, reply in zip(samples, opened, strict=True))
    return Surveyed(case, ours, min(theirs, key=lambda cost: cost.seconds, default=None))


def _table(title: str, cases: Iterable[Surveyed]) -> Table:
    def row(each: Surveyed) -> list[str]:
        ours, theirs = each.ours, each.theirs
        beside = [times(each.ratio), duration(theirs.seconds), amount(theirs.memory)] if theirs else [""] * 3
        behind = ", ".join(each.behind)
        return [each.case, beside[0], duration(ours.seconds), beside[1], amount(ours.memory), beside[2], behind]

    header = ["case", "ratio", "ebb", "PyTorch", "ebb's memory", "PyTorch's", "behind in"]
    return Table(title, header, [row(each) for each in cases])


def _behind(surveyed: Sequence[Surveyed]) -> Table:
    cases = sorted((each for each in surveyed if each.behind), key=lambda each: each.ratio)
    return _table(f"Over {LIMIT} times PyTorch's time or memory", cases)


def _summary(surveyed: Sequence[Surveyed], where: str) -> list[str]:
    ratios = [each.ratio for each in surveyed if each.theirs]
    if not ratios:
        return []
    mean, behind = times(statistics.geometric_mean(ratios)), len(_behind(surveyed).rows)
    return [f"Geometric mean over {len(ratios)} cases, {where}: {mean}. Behind in {behind}."]


def report(surveyed: Sequence[Surveyed], where: str) -> str:
    tables = [_table(f"Single ops, forward and backward, {where}", surveyed), _behind(surveyed)]
    return "\n\n".join([*(table.text() for table in tables if table.rows), *_summary(surveyed, where)])


def for_page(surveyed: Sequence[Surveyed], where: str) -> list[str]:
    behind = _behind(surveyed)
    return [*_summary(surveyed, where), behind.markdown() if behind.rows else ""]
