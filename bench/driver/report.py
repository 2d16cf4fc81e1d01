"""The tables and the summary of a run."""

from collections.abc import Iterator

from . import targets
from .results import Comparison, Results, Timing
from .table import Table, amount, duration, times
from .workloads import CLIFFS, LOOP_OPERATIONS, WORKLOADS

PEERS = {
    "libtorch": "libtorch",
    "pytorch eager": "PyTorch",
    "pytorch compiled": "torch.compile",
    "jax": "JAX",
    "numpyro": "NumPyro",
    "stan": "Stan Math",
}


def on(threads: int) -> str:
    return {1: "one thread", 2: "two threads"}.get(threads, f"{threads} threads")


def _median(timing: Timing | None, calls: int = 1) -> str:
    return duration(timing.median / calls) if timing else ""


def _target(comparison: Comparison, timing: Timing) -> str:
    verdict = targets.ratio_verdict(comparison, timing)
    if verdict is None:
        return ""
    workload = WORKLOADS[comparison.workload]
    text = f"{workload.target_of(timing.variant, comparison.threads):g}x"
    if workload.against:
        text += f" {'by hand' if workload.against == 'limit' else workload.against} ({verdict.measured})"
    return f"{text} {'met' if verdict.met else 'MISSED'}"


def _own_row(results: Results, comparison: Comparison, timing: Timing) -> list[str]:
    peer = comparison.fastest()
    share = targets.share_of_peak(results, comparison, timing)
    return [
        f"{comparison.workload}/{timing.variant}",
        duration(timing.median),
        f"{timing.spread:.0%}",
        times(peer.median / timing.median) if peer else "",
        _target(comparison, timing),
        f"{share:.0%}" if share is not None else "",
        f"{timing.allocations:.4g}" if timing.allocations is not None else "",
        amount(timing.bytes),
        amount(timing.peak_bytes),
        duration(timing.first_call),
    ]


def _own_table(results: Results, threads: int) -> Table:
    header = ["workload", "median", "spread", "ratio", "target", "of peak", "allocations", "bytes", "memory", "first"]
    comparisons = results.section("workloads", threads)
    rows = [_own_row(results, comparison, timing) for comparison in comparisons for timing in comparison.of("ebb")]
    return Table(f"ebb's variants on {on(threads)}", header, rows)


def sides_table(results: Results, threads: int) -> Table:
    limits = ["limit products", "limit by_hand"]
    ratios = targets.ratios(results, threads)
    rows = []
    for comparison in results.section("workloads", threads):
        slowest_first = sorted(comparison.timings, key=lambda timing: -timing.median)
        best = {timing.label: timing for timing in slowest_first}
        others = [_median(best.get(label)) for label in [*PEERS, *limits]]
        if any(others):
            ratio = times(ratios[comparison.workload][0]) if comparison.workload in ratios else ""
            rows.append([comparison.workload, ratio, _median(targets.headline(comparison)), *others])
    return Table(f"On {on(threads)}", ["workload", "ratio", "ebb", *PEERS.values(), "products", "by hand"], rows)


def _memory_table(results: Results) -> Table:
    rows = [
        [comparison.workload, str(comparison.threads), *map(amount, peaks)]
        for comparison in results.section("workloads")
        if (peaks := targets.memory(comparison))
    ]
    return Table("Peak memory of a first call", ["workload", "threads", "ebb", "pytorch eager"], rows)


def _distribution_table(results: Results) -> Table:
    rows = []
    for comparison in results.section("distributions"):
        logpdf, reverse, forward, model, hmc = map(
            comparison.variant, ["logpdf", "reverse", "forward", "model", "hmc_100"]
        )
        factor = times(reverse.median / logpdf.median) if logpdf and reverse else ""
        name = comparison.workload.removeprefix("distribution_")
        rows.append(
            [name, _median(logpdf), _median(reverse), factor, *map(_median, [forward, model]), _median(hmc, 100)]
        )
    header = ["distribution", "logpdf", "reverse", "over logpdf", "forward", "through a model", "HMC iteration"]
    return Table("Distributions, on 1,000 values", header, rows)


def cliff_table(results: Results) -> Table:
    rows = []
    for comparison in results.section("cliffs"):
        cliff, (ours, baseline) = CLIFFS[comparison.workload], targets.cliff_pair(comparison)
        factor = times(ours.median / baseline.median) if ours and baseline else ""
        name = cliff.name.removeprefix("cliff_")
        rows.append([name, _median(ours), cliff.baseline, _median(baseline), factor, f"{cliff.most:g}x"])
    return Table("Cliffs", ["what", "median", "baseline", "its median", "over it", "at most"], rows)


def _tape_table(results: Results) -> Table:
    rows = []
    for comparison in results.section("tape"):
        operations = comparison.sizes[0] * LOOP_OPERATIONS[comparison.workload]
        peaks = [timing.peak_bytes if timing else None for timing in map(comparison.fastest, ["ebb", "stan"])]
        rows.append([comparison.workload, *(f"{peak / operations:.1f}" if peak else "" for peak in peaks)])
    return Table("Bytes per scalar operation: tape, adjoints and gradient", ["loop", "ebb", "stan"], rows)


def _network_sweep_table(results: Results, threads: int) -> Table:
    cells: dict[int, dict[int, str]] = {}
    against_libtorch = False
    for comparison in results.section("sweep", threads):
        if comparison.workload == "sweep_network" and (ours := comparison.fastest("ebb")):
            width, batch = comparison.sizes
            peer = comparison.fastest()
            against_libtorch |= peer is not None
            cells.setdefault(width, {})[batch] = times(peer.median / ours.median) if peer else duration(ours.median)
    batches = sorted({batch for row in cells.values() for batch in row})
    rows = [[str(width), *(row.get(batch, "") for batch in batches)] for width, row in cells.items()]
    what = "libtorch's time over ebb's" if against_libtorch else "ebb's time"
    return Table(f"Width and batch on {on(threads)}: {what}", ["width / batch", *map(str, batches)], rows)


def _loop_sweep_table(results: Results) -> Table:
    cells: dict[int, dict[str, str]] = {}
    for comparison in results.section("sweep"):
        if comparison.workload in LOOP_OPERATIONS:
            (length,) = comparison.sizes
            for timing in comparison.timings:
                cells.setdefault(length, {})[f"{comparison.workload}, {timing.side}"] = _median(timing, length)
    columns = [f"{loop}, {side}" for loop in LOOP_OPERATIONS for side in ["ebb", "stan"]]
    rows = [[f"{length:,}", *(row.get(column, "") for column in columns)] for length, row in cells.items()]
    return Table("Loop length: time for each turn", ["length", *columns], rows)


def _tables(results: Results) -> list[Table]:
    counts = results.thread_counts
    found = [make(results, threads) for threads in counts for make in (sides_table, _own_table)]
    found += [_memory_table(results), _distribution_table(results), cliff_table(results), _tape_table(results)]
    found += [*(_network_sweep_table(results, threads) for threads in counts), _loop_sweep_table(results)]
    return [table for table in found if table.rows]


def setup(results: Results) -> Iterator[str]:
    yield from (f"{key}: {value}." for key, value in results.setup.items())
    for threads, peak in results.peak_flops.items():
        yield f"FMA peak on {on(threads)}: {peak / 1e9:.0f} GFLOP/s in f32."


def means(results: Results, threads: int) -> Iterator[str]:
    for whole_models, what in [(False, "layers, loops and densities"), (True, "whole models")]:
        if mean := targets.geometric_mean(results, threads, whole_models):
            count = len(targets.group(results, threads, whole_models))
            yield f"Geometric mean over {count} {what}, on {on(threads)}: {times(mean)}."


def peers_ahead(results: Results, threads: int) -> Iterator[str]:
    for name, (ratio, peer) in targets.ratios(results, threads).items():
        if round(ratio, 2) < 1:
            yield f"{PEERS[peer.label]} is {1 / ratio - 1:.0%} faster than ebb on `{name}`, on {on(threads)}."


def _verdicts(results: Results) -> Iterator[str]:
    verdicts = list(targets.verdicts(results))
    if verdicts:
        yield f"Targets met: {sum(verdict.met for verdict in verdicts)} of {len(verdicts)}."
    yield from (f"Missed: {verdict.claim} (measured: {verdict.measured})." for verdict in verdicts if not verdict.met)
    yield from (f"FAILED: {failure}" for failure in results.failures)


def text(results: Results) -> str:
    sentences = list(setup(results))
    for threads in results.thread_counts:
        sentences += [*means(results, threads), *peers_ahead(results, threads)]
    sentences += _verdicts(results)
    return "\n\n".join([*(table.text() for table in _tables(results)), "\n".join(sentences)])
