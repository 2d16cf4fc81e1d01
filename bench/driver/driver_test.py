"""Tests of the driver, on scripted sides that report made-up times. Run by ctest as `bench_driver`."""

import os
import sys
import tempfile
import unittest
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from . import page, report, results, targets
from .results import Comparison, Results, Timing
from .session import Pace, Session
from .sides import BenchError, Side

SCRIPT = """
import sys
replies = {"list": sys.argv[1], "open": "first_call=1 peak_bytes=0 " + sys.argv[2], "time": "samples=" + sys.argv[3]}
for line in sys.stdin:
    print(replies.get(line.split()[0], ""), flush=True)
"""


def side(name: str, seconds: float, variant: str = "plain", outcome: str = "value=2 digest=3,10,4,5") -> Side:
    return Side(name, [sys.executable, "-S", "-c", SCRIPT, f"index_sum/{variant}=", outcome, str(seconds)])


def compare(*sides: Side, threads: int = 1) -> Results:
    measured = Results({})
    with closing(Session(sides, threads, measured)) as session:
        session.compare("workloads", "index_sum", Pace(2, 0), 1e-9)
    return measured


def timing(name: str, variant: str, seconds: float = 1, peak: float | None = None) -> Timing:
    return Timing(name, variant, seconds, 0, 1, 1, peak, None, None, None)


class DriverTest(unittest.TestCase):
    def test_ebb_is_held_against_the_fastest_peer(self) -> None:
        ours = [side("ebb", 2), side("limit", 0.1, "products")]
        measured = compare(*ours, side("stan", 8), side("jax", 5))
        ratio, peer = targets.ratios(measured, 1)["index_sum"]
        self.assertEqual((ratio, peer.side), (2.5, "jax"))
        self.assertEqual([verdict.met for verdict in targets.verdicts(measured)], [True])

    def test_a_missed_target_is_said(self) -> None:
        measured = compare(side("ebb", 2), side("jax", 2.5))
        self.assertEqual([verdict.met for verdict in targets.verdicts(measured)], [False])

    def test_a_workload_that_is_all_products_meets_its_target(self) -> None:
        for products, met in [(0.96, True), (0.9, False)]:
            sides = [timing("ebb", "explicit", 1), timing("jax", "plain", 1.1), timing("limit", "products", products)]
            verdict = targets.ratio_verdict(Comparison("workloads", "vae_f32", [], 1, sides), sides[0])
            self.assertEqual(verdict and verdict.met, met)

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two cores")
    def test_two_threads_are_held_against_one_in_the_same_turns(self) -> None:
        command = side("ebb", 0).command[:-1]
        as_long_as_its_threads = Side("ebb", ["sh", "-c", 'exec "$@" "$OMP_NUM_THREADS"', "sh", *command])
        (verdict,) = targets.verdicts(compare(as_long_as_its_threads, threads=2))
        self.assertEqual((verdict.measured, verdict.met), ("0.50x", False))

    def test_a_whole_model_is_held_to_eager_pytorchs_memory(self) -> None:
        peers = [timing("pytorch", "compiled", peak=9e6), timing("pytorch", "eager", peak=2e6)]
        for peak, met in [(2e6, True), (3e6, False)]:
            comparison = Comparison("workloads", "step_gru", [], 1, [timing("ebb", "explicit", peak=peak), *peers])
            measured = Results({}, comparisons=[comparison])
            self.assertEqual([each.met for each in targets.verdicts(measured) if "memory" in each.claim], [met])
            self.assertIn("Peak memory", report.text(measured))

    def test_a_side_that_disagrees_is_not_timed(self) -> None:
        for outcome in [
            "value=2.001 digest=3,10,4,5",
            "value=nan digest=3,10,4,5",
            "value=2 digest=3,10,4,5.001",
            "value=2 digest=3,10,nan,5",
            "value=2 digest=4,10,4,5",
            "value=2 digest=",
        ]:
            with self.subTest(outcome):
                measured = compare(side("ebb", 2), side("jax", 1, outcome=outcome))
                self.assertIn("jax's index_sum/plain disagrees", measured.failures[0])
                self.assertEqual([timing.side for timing in measured.comparisons[0].timings], ["ebb"])

    def test_a_side_that_ends_is_an_error(self) -> None:
        with self.assertRaisesRegex(BenchError, "jax ended with status 3"):
            compare(side("ebb", 2), Side("jax", [sys.executable, "-S", "-c", "raise SystemExit(3)"]))

    def test_saved_results_rewrite_only_the_figures_of_a_page(self) -> None:
        measured = compare(side("ebb", 2), side("jax", 1))
        with tempfile.TemporaryDirectory() as folder:
            saved, manual = Path(folder, "run.json"), Path(folder, "page.md")
            results.save(measured, {}, saved)
            self.assertEqual(results.load(saved), measured)
            for part in page.PARTS:
                manual.write_text("before\n{}\nstale\n{}\nafter\n".format(*page.marks(part)))
                page.update(manual, results.load(saved))
                written = manual.read_text()
                self.assertRegex(written, r"(?s)^before\n.*JAX is 100% faster than ebb on `index_sum`.*\nafter\n$")
                self.assertIn("| 2.00 s | 1.00 s", written)
                self.assertNotRegex(written, "stale|Missed")
            self.assertIn("0.50x JAX", "".join(ElementTree.parse(manual.with_suffix(".svg")).getroot().itertext()))


if __name__ == "__main__":
    unittest.main()
