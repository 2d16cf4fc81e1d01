"""The command line, and what a run consists of."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path

from . import machine, page, report, results, survey, targets, workloads
from .results import Results
from .session import Pace, Session
from .sides import BENCH, PEER_SIDES, BenchError, Side, own_side, own_sides, pytorch_survey
from .worker import Worker, cores

Job = tuple[str, Callable[[], None]]  # A name for the filter and for progress, and the work.


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description="Times ebb, and checks it against its peers.")
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER", help="run only the workloads whose names contain one of these")
    add("--peers", action="store_true", help="install the peers from conda-forge, and run them in turn with ebb")
    add("--peer", action="append", choices=PEER_SIDES, default=[], help="the same for this peer; may be repeated")
    add("--threads", type=_counts, metavar="N,N", help="thread counts (default: 1,2, or 1 on a single core)")
    add("--sweep", action="store_true", help="run the sweeps over width, batch and loop length instead")
    add("--ops", action="store_true", help="run the survey of single ops instead, by default on one thread")
    add("--effort", type=_positive, default=1.0, metavar="X", help="time everything X times as long")
    add("--json", type=Path, metavar="FILE", help="write all figures and verdicts to this file")
    add("--load", type=Path, nargs="+", metavar="FILE", help="measure nothing: report these runs of --json as one")
    add("--page", type=Path, action="append", default=[], metavar="FILE", help="rewrite its figures; may be repeated")
    arguments = parser.parse_intermixed_args()
    if arguments.ops and (arguments.sweep or arguments.json or arguments.load):
        parser.error("--ops goes with none of --sweep, --json and --load")
    if arguments.ops and set(arguments.peer) - {"pytorch"}:
        parser.error("the only peer of --ops is pytorch")
    return arguments


def _counts(text: str) -> list[int]:
    if not re.fullmatch(r"\d+(,\d+)*", text):
        raise argparse.ArgumentTypeError(f"expected counts such as 1,2, got {text!r}")
    return sorted({int(count) for count in text.split(",")})


def _positive(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive number, got {text!r}")
    return float(text)


def _pace(rounds: int, seconds: float, effort: float) -> Pace:
    return Pace(max(1, round(rounds * effort)), seconds * effort)


def _standard_jobs(session: Session, ebb: Side, effort: float, serial_too: bool) -> Iterator[Job]:
    for workload in workloads.WORKLOADS.values():
        if workload.over_f32 is not None and not machine.rounds_to_bf16():
            continue
        pace = _pace(5, 0.25, effort)
        yield workload.name, partial(session.compare, "workloads", workload.name, pace, workload.tolerance)
    if not serial_too:
        return
    for name in dict.fromkeys(case.partition("/")[0] for case in session.cases(ebb)):
        if name.startswith("distribution_"):
            yield name, partial(session.compare, "distributions", name, _pace(3, 0.03, effort), None, sides=["ebb"])
    for cliff in workloads.CLIFFS.values():
        yield cliff.name, partial(session.compare, "cliffs", cliff.name, _pace(5, 0.1, effort), cliff.tolerance)
    for loop in workloads.LOOP_OPERATIONS:
        sizes = [workloads.TAPE_LENGTH]
        yield (
            f"tape of {loop}",
            partial(session.compare, "tape", loop, Pace(0, 0), workloads.F64, sizes, ["ebb", "stan"]),
        )


def _sweep_jobs(session: Session, effort: float, serial_too: bool) -> Iterator[Job]:
    compare = partial(session.compare, "sweep", pace=_pace(3, 0.06, effort))
    for width, batch in product(workloads.SWEEP_WIDTHS, workloads.SWEEP_BATCHES):
        job = partial(compare, "sweep_network", tolerance=workloads.F32_WITH_KINKS, sizes=[width, batch])
        yield f"network {width}x{batch}", partial(job, sides=["ebb", "libtorch"])
    for loop, length in product(workloads.LOOP_OPERATIONS if serial_too else [], workloads.SWEEP_LENGTHS):
        yield f"{loop} {length}", partial(compare, loop, tolerance=workloads.F64, sizes=[length], sides=["ebb", "stan"])


def _build_dir() -> Path:
    if "EBB_BUILD_DIR" not in os.environ:
        raise BenchError(f"start this as `{BENCH.parent / 'run'} bench`, or set EBB_BUILD_DIR to a build of ebb_bench")
    return Path(os.environ["EBB_BUILD_DIR"])


def _survey(arguments: argparse.Namespace, threads: int) -> list[str]:
    """Prints the report, and returns the failures."""
    surveyed, failures = [], []
    with ExitStack() as cleanup:
        ebb = cleanup.enter_context(closing(Worker(own_side("ebb", _build_dir(), "ebb_bench_ops"), threads)))
        cases = [case for case in ebb.ask("list") if any(part in case for part in arguments.filters or [""])]
        if not cases:
            raise BenchError(f"no case's name contains {' or '.join(arguments.filters)}")
        wanted = arguments.peers or arguments.peer
        pytorch = cleanup.enter_context(closing(Worker(pytorch_survey(), threads))) if wanted else None
        for done, case in enumerate(cases):
            _progress(f"{report.on(threads)}, {done + 1} of {len(cases)}: {case}")
            try:
                surveyed.append(survey.measure(case, ebb, pytorch, threads, arguments.effort))
            except BenchError as error:
                failures.append(f"{case}: {error}")
                if not ebb.alive or (pytorch and not pytorch.alive):
                    break
    _progress("")
    if surveyed:
        print(survey.report(surveyed, report.on(threads)))
    for path in [] if failures else arguments.page:
        if not page.rewrite(path, "ops", survey.for_page(surveyed, report.on(threads))):
            raise page.lacks(path, ["ops"])
    return failures


def _measure(arguments: argparse.Namespace) -> Results:
    counts = arguments.threads or [1, 2][: len(os.sched_getaffinity(0))]
    for threads in counts:
        cores(threads)  # Refuses a bad count before anything is installed or timed.
    build_dir = _build_dir()
    own = own_sides(build_dir)
    every_peer = ["libtorch", "stan"] if arguments.sweep else list(PEER_SIDES)
    peers = [PEER_SIDES[name]() for name in dict.fromkeys(every_peer if arguments.peers else arguments.peer)]

    measured = Results(machine.describe(build_dir, peers))
    others = machine.OtherLoad()
    for threads in counts:
        with closing(Session([*own, *peers], threads, measured)) as session:
            serial_too = threads == counts[0]  # What never uses a second thread is run once.
            jobs = (
                _sweep_jobs(session, arguments.effort, serial_too)
                if arguments.sweep
                else _standard_jobs(session, own[0], arguments.effort, serial_too)
            )
            chosen = [job for job in jobs if any(part in job[0] for part in arguments.filters or [""])]
            if not chosen and serial_too:
                raise BenchError(f"no workload's name contains {' or '.join(arguments.filters)}")
            session.measure_peak()
            for done, (name, work) in enumerate(chosen):
                _progress(f"{report.on(threads)}, {done + 1} of {len(chosen)}: {name}")
                work()
            session.measure_peak()
    _progress("")
    measured.setup[f"Other load during the {'sweeps' if arguments.sweep else 'workloads'}"] = others.describe()
    return measured


def _progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def _load(paths: Sequence[Path]) -> Results:
    joined = Results({})
    for path in paths:
        try:
            joined.add(results.load(path))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BenchError(f"{path} was not written by --json: {error!r}") from error
    return joined


def _derived(measured: Results) -> dict[str, object]:
    counts = measured.thread_counts
    return {
        "ratios": {n: {name: ratio for name, (ratio, _) in targets.ratios(measured, n).items()} for n in counts},
        "geometric_means": {n: targets.geometric_mean(measured, n) for n in counts},
        "verdicts": [asdict(verdict) for verdict in targets.verdicts(measured)],
    }


def main() -> int:
    """The status is 1 if a side failed or disagreed with ebb. A missed target is reported, and is no failure."""
    arguments = _arguments()
    # Workers are stopped between turns, and must not be left so.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if arguments.ops:
            if failures := [failure for threads in arguments.threads or [1] for failure in _survey(arguments, threads)]:
                raise BenchError("\n".join(["these cases were not timed:", *failures]))
            return 0
        measured = _load(arguments.load) if arguments.load else _measure(arguments)
        print(report.text(measured))
        if arguments.json:
            results.save(measured, _derived(measured), arguments.json)
        for path in arguments.page:
            page.update(path, measured)
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 1 if measured.failures else 0
