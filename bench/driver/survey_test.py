"""Checks that the survey has a case for every public op, and how it judges one. Run by ctest as `bench_driver`."""

import re
import sys
import unittest
from contextlib import closing

from . import survey
from .sides import BENCH, PEERS, BenchError, Side
from .worker import Worker

ROOT = BENCH.parent

# What does no arithmetic on tensors of its own: whole headers by module, and names in the other headers.
OTHER_HEADERS = {
    "core": "check_gradient checkpoint compile custom_rule dtype dual gradient jacobian param params real solvers "
    "tensor tree",
    "nn": "predict summary",
    "optim": "minimize world",
    "io": "batches checkpoint csv idx image npy npz png table text",
}
NOT_OPS = {"Activation", "AnyLayer", "Parallel", "SkipConnection", "TableEncoder", "stratified_split"}


def declarations(header: str) -> list[str]:
    """The statements of a header that begin in the first column, outside `detail`."""
    public = re.sub(r"(?ms)^namespace (ebb::)?detail \{(\n[^\n]*\n\}$|.*?^\}  // namespace)", "", header)
    text = re.sub(r"(?m)//.*|^#(.*\\\n)*.*", "", public)
    return re.findall(r"(?m)^\S.*(?:\n(?:[ }].*|public:|private:|protected:|(?=\n)))*", text)


def ops_in(header: str) -> set[str]:
    """Functions that take or give a tensor or a tree, layers, optimisers, and the rows of tables of macros."""
    names = set(re.findall(r"(?m)(?:^EBB_LOSS|^ +ENTRY|\bROW)\((\w+)[,)]", header))
    for statement in declarations(header):
        if kind := re.match(r"(?:class|struct) (\w+)", statement):
            if re.search(r"Tensor operator\(\)|: public detail::(\w*Layer|Recurrent)|\bGradients\b", statement):
                names.add(kind[1])
        elif function := re.match(r"(?!using|EBB_)[^(=]*[ &](?<!operator)(\w+)\(", statement):
            on_tensors = re.search(r"\bTensor\b|& gradients\b", statement.partition("{")[0])
            if on_tensors and f"::{function[1]}" not in statement:
                names.add(function[1])
    return names


def public_ops() -> dict[str, str]:
    """Each with its header."""
    headers = [ROOT / "core/include/ebb/core/detail/kernels/function_table.hpp"]
    for module, others in OTHER_HEADERS.items():
        headers += [path for path in ROOT.glob(f"{module}/include/ebb/*/*.hpp") if path.stem not in others.split()]
    return {name: str(path.relative_to(ROOT)) for path in headers for name in ops_in(path.read_text()) - NOT_OPS}


class Coverage(unittest.TestCase):
    ours = "".join(path.read_text() for path in sorted(BENCH.glob("survey/*_ops.cpp")))

    def test_every_public_op_has_a_case(self) -> None:
        ops = public_ops()
        self.assertLessEqual({"matmul", "gelu", "mse", "Conv2d", "Lstm", "Adam", "clip_by_norm", "randn"}, set(ops))
        used = set(re.findall(r"\w+", self.ours))
        if missing := [f"  {name}, of {header}" for name, header in sorted(ops.items()) if name not in used]:
            self.fail(
                "\n".join(["these have no case in the survey:", *missing, ""])
                + 'For each, add OP("name", "64x128", name(a)), or a LAYER or STEP, to bench/survey/core_ops.cpp or '
                "module_ops.cpp, and a line of that name to bench/peers/pytorch_ops.py. Check the pair with "
                "`./run bench --peers --ops name`. What is no op goes into NOT_OPS, in bench/driver/survey_test.py."
            )

    def test_both_sides_have_the_same_lines(self) -> None:
        ours = re.findall(r'\b(?:OP|LAYER|STEP)\(\s*"([^"]+)"', self.ours)
        theirs = re.findall(r'(?m)^    "([^"]+)":', (PEERS / "pytorch_ops.py").read_text())
        self.assertEqual(set(ours) - set(theirs), set(), "add these to bench/peers/pytorch_ops.py")
        self.assertEqual(set(theirs) - set(ours), set(), "add these to bench/survey, or drop them from pytorch_ops.py")
        self.assertEqual(len(ours), len(set(ours)), "two lines have one name")


def scripted(seconds: float, memory: int = 0, digest: str = "3,10,4,5") -> closing[Worker]:
    reply = f"value=3 digest={digest} peak_bytes={memory << 20} cpu_samples={2 * seconds},{seconds}"
    return closing(Worker(Side("side", [sys.executable, "-uSc", f"for _ in open(0): print({reply!r})"]), 1))


class Verdicts(unittest.TestCase):
    def test_time_and_memory_are_judged_apart(self) -> None:
        for seconds, memory, behind in [(1.2, 100, []), (1.4, 100, ["time"]), (0.5, 140, ["memory"])]:
            with scripted(seconds, memory) as ebb, scripted(1, 100) as pytorch:
                surveyed = survey.measure("layout/row(4)", ebb, pytorch, 1, 0.1)
            self.assertEqual(surveyed.behind, behind)
            self.assertIn(f"{1 / seconds:.2f}x. Behind in {len(behind)}.", survey.report([surveyed], "here"))
            self.assertEqual("| layout/row(4) |" in "".join(survey.for_page([surveyed], "here")), bool(behind))

    def test_sides_that_disagree_are_not_timed(self) -> None:
        with (
            scripted(1) as ebb,
            scripted(1, digest="3,10,4,6") as pytorch,
            self.assertRaisesRegex(BenchError, "off by"),
        ):
            survey.measure("layout/row(4)", ebb, pytorch, 1, 0.1)
