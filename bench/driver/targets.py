"""Turns timings into ratios, and says which targets hold."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from .results import Comparison, Results, Timing
from .table import amount
from .workloads import CLIFFS, MEAN_TARGET, WORKLOADS

NOISE = 1.05  # Two times within this factor count as equal.


@dataclass(frozen=True)
class Verdict:
    claim: str
    measured: str
    met: bool


def headline(comparison: Comparison) -> Timing | None:
    """The slowest of ebb's ways to write the workload without `compile`."""
    workload = WORKLOADS[comparison.workload]
    ours = [timing for timing in comparison.of("ebb") if workload.is_headline(timing.variant)]
    return max(ours, key=lambda timing: timing.median, default=None)


def ratios(results: Results, threads: int) -> dict[str, tuple[float, Timing]]:
    """For each workload that has a peer: the fastest one's time over ebb's, and that peer."""
    pairs = [(each.workload, headline(each), each.fastest()) for each in results.section("workloads", threads)]
    return {name: (peer.median / ours.median, peer) for name, ours, peer in pairs if ours and peer}


def group(results: Results, threads: int, whole_models: bool) -> list[float]:
    """The ratios of the whole models, or of all the other workloads. Mixed precision is in neither."""
    found = ratios(results, threads)
    exact = {name: ratio for name, (ratio, _) in found.items() if WORKLOADS[name].over_f32 is None}
    return [ratio for name, ratio in exact.items() if WORKLOADS[name].whole_model == whole_models]


def geometric_mean(results: Results, threads: int, whole_models: bool = False) -> float | None:
    found = group(results, threads, whole_models)
    return statistics.geometric_mean(found) if found else None


def share_of_peak(results: Results, comparison: Comparison, timing: Timing) -> float | None:
    """The arithmetic of the workload's matrix products, over what the machine could do in that time."""
    products = comparison.fastest("limit")
    if products is None or products.flops is None:
        return None
    in_f64 = comparison.workload in {"dense_10", "vae_f64"}
    return products.flops / timing.median / (results.peak_flops[comparison.threads] / (2 if in_f64 else 1))


def ratio_verdict(comparison: Comparison, timing: Timing) -> Verdict | None:
    workload = WORKLOADS[comparison.workload]
    target = workload.target_of(timing.variant, comparison.threads)
    peer = comparison.fastest(workload.against)
    if target is None or peer is None:
        return None
    ratio = peer.median / timing.median
    claim = f"{workload.name}/{timing.variant} on {comparison.threads} thread(s) is {target:g}x {peer.label}"
    products = comparison.fastest("limit")
    if workload.over_products is None or products is None or comparison.threads > 1:
        return Verdict(claim, f"{ratio:.2f}x", ratio >= target)
    factor = timing.median / products.median
    claim += f", or within {workload.over_products - 1:.0%} of its products"
    return Verdict(claim, f"{ratio:.2f}x, {factor - 1:+.1%}", ratio >= target or factor <= workload.over_products)


def memory(comparison: Comparison) -> tuple[float, float] | None:
    """How far a first call raises ebb's resident set, at most, and eager PyTorch's, whose import is not counted."""
    ours = [timing.peak_bytes for timing in comparison.of("ebb") if timing.peak_bytes is not None]
    theirs = next((timing.peak_bytes for timing in comparison.of("pytorch") if timing.variant == "eager"), None)
    return (max(ours), theirs) if WORKLOADS[comparison.workload].whole_model and ours and theirs else None


def cliff_pair(comparison: Comparison) -> tuple[Timing | None, Timing | None]:
    """What is measured, and its baseline."""
    baseline = CLIFFS[comparison.workload].baseline
    return comparison.variant("plain"), comparison.variant(baseline) or comparison.fastest(baseline)


def _workload_verdicts(comparison: Comparison) -> Iterator[Verdict]:
    threads = f"on {comparison.threads} thread(s)"
    for timing in comparison.of("ebb"):
        name = f"{comparison.workload}/{timing.variant} {threads}"
        if verdict := ratio_verdict(comparison, timing):
            yield verdict
        if timing.on_one_thread:
            gain = timing.on_one_thread / timing.median
            claim, least = ("1.5x faster", 1.5) if comparison.workload == "mlp_small" else ("no slower", 1 / NOISE)
            yield Verdict(f"{name} is {claim} than on one", f"{gain:.2f}x", gain >= least)
        if comparison.workload.startswith("hmc_"):
            yield Verdict(f"{name} takes under 1 s", f"{timing.median:.3f} s", timing.median < 1)
        elif timing.allocations is not None:
            yield Verdict(f"{name} allocates nothing", f"{timing.allocations:g} a call", timing.allocations == 0)

    if peaks := memory(comparison):
        claim = f"{comparison.workload} {threads} takes no more memory than PyTorch"
        yield Verdict(claim, " against ".join(map(amount, peaks)), peaks[0] <= peaks[1])

    mixed, exact = comparison.variant("mixed"), comparison.variant("f32")
    if mixed and exact and (least_gain := WORKLOADS[comparison.workload].over_f32):
        gain = exact.median / mixed.median
        yield Verdict(f"{comparison.workload} {threads} is {least_gain:g}x its f32", f"{gain:.2f}x", gain >= least_gain)

    explicit, implicit = comparison.variant("explicit"), comparison.variant("implicit")
    if explicit and implicit:
        faster, slower = sorted([explicit.median, implicit.median])
        claim = f"{comparison.workload} {threads}: the two styles are within 5% or 0.3 us"
        yield Verdict(claim, f"{slower / faster - 1:.1%} apart", slower <= max(faster * NOISE, faster + 0.3e-6))

    compiled, plain = comparison.variant("compiled"), explicit or comparison.variant("plain")
    if compiled and plain:
        claim = f"{comparison.workload} {threads}: compiled is at most 3% or 0.3 us slower than plain"
        limit = max(plain.median * 1.03, plain.median + 0.3e-6)
        yield Verdict(claim, f"{compiled.median / plain.median - 1:+.1%}", compiled.median <= limit)


def verdicts(results: Results) -> Iterator[Verdict]:
    ran = {comparison.workload for comparison in results.section("workloads", 1)}
    if ran >= {name for name, workload in WORKLOADS.items() if workload.over_f32 is None} and (
        mean := geometric_mean(results, 1)
    ):
        yield Verdict(f"the geometric mean on one thread is {MEAN_TARGET:g}x", f"{mean:.2f}x", mean >= MEAN_TARGET)
    for comparison in results.section("workloads"):
        yield from _workload_verdicts(comparison)
    for comparison in results.section("distributions"):
        logpdf, reverse = comparison.variant("logpdf"), comparison.variant("reverse")
        if logpdf and reverse:
            factor = reverse.median / logpdf.median
            claim = f"{comparison.workload}: the gradient costs at most 5 times the logpdf"
            yield Verdict(claim, f"{factor:.1f} times", factor <= 5)
    for comparison in results.section("cliffs"):
        cliff, (ours, baseline) = CLIFFS[comparison.workload], cliff_pair(comparison)
        if ours and baseline:
            factor = ours.median / baseline.median
            claim = f"{cliff.name} costs at most {cliff.most:g} times its baseline, {cliff.baseline}"
            yield Verdict(claim, f"{factor:.2f} times", factor <= cliff.most)
    for comparison in results.section("sweep"):
        ours, libtorch = comparison.fastest("ebb"), comparison.fastest("libtorch")
        if ours and libtorch:
            width, batch = comparison.sizes
            claim = f"width {width}, batch {batch} on {comparison.threads} thread(s) is at most 5% behind libtorch"
            yield Verdict(claim, f"{libtorch.median / ours.median:.2f}x", ours.median <= NOISE * libtorch.median)
