"""Judges ebb::onnx: by ONNX's node tests, by PyTorch's exports, and by running ebb's exports in ONNX Runtime.

micromamba create --prefix .deps/judges --file third_party/environment-judges.yml
EBB_ONNX=1 ./run build for_judges
micromamba run --prefix .deps/judges python tools/check_onnx.py build/conda/tests/onnx/for_judges
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx_models import LARGE, SMALL, export

Array = NDArray[np.generic]


def arrays(folder: Path, kind: str) -> list[Array]:
    return [np.load(folder / f"{kind}_{k}.npy") for k in range(len(list(folder.glob(f"{kind}_*.npy"))))]


def refusal(folder: Path) -> str:
    path = folder / "refused.txt"
    return path.read_text().replace(str(folder), "") if path.exists() else ""


def close(got: Array, expected: Array, relative: float, absolute: float) -> bool:
    if expected.dtype.kind in "iu":
        return np.array_equal(got, expected)
    return got.shape == expected.shape and np.allclose(
        got.astype(float), expected.astype(float), relative, absolute, equal_nan=True
    )


def alike(got: Array, expected: Array) -> bool:
    """Within 1e-4 of the largest entry."""
    return close(got, expected, 0, 1e-4 * np.abs(np.nan_to_num(expected.astype(float), posinf=0, neginf=0)).max())


def in_runtime(path: Path, inputs: list[Array]) -> list[Array]:
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})


def check_node_tests(program: Path, folder: Path) -> list[str]:
    cases = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())

    def given(case: Path, kind: str) -> list[Array]:
        paths = sorted((case / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda path: (len(path.name), path))
        found = [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
        return [x.astype(np.float32) if x.dtype.kind == "V" else x for x in found]  # bfloat16

    for case in cases:
        (folder / case.name).mkdir()
        shutil.copy(case / "model.onnx", folder / case.name)
        if all(port.type.HasField("tensor_type") for port in onnx.load(case / "model.onnx").graph.input):
            for k, x in enumerate(given(case, "input")):
                np.save(folder / case.name / f"input_{k}.npy", x)
    subprocess.run([program, "run", folder], check=True)

    wrong, reasons = [], Counter[str]()
    for case in cases:
        if reason := refusal(folder / case.name):
            reasons[re.sub(r".*does not support ([^;]*).*", r"\1", reason)] += 1
            continue
        pairs = zip(arrays(folder / case.name, "output"), given(case, "output"), strict=True)
        if "bernoulli" in case.name:  # Only the shape of random draws can be compared.
            wrong += [case.name for got, expected in pairs if got.shape != expected.shape]
            continue
        # The tolerances of ONNX's own runner.
        if not all(close(got, expected, 2**-6 if "BFLOAT16" in case.name else 1e-3, 1e-7) for got, expected in pairs):
            wrong.append(case.name)
    print(*(f"  {count} refused: {reason}" for reason, count in reasons.most_common()), sep="\n")
    passed = len(cases) - reasons.total() - len(wrong)
    print(f"ONNX {onnx.__version__}'s node tests: {passed} pass, {reasons.total()} are refused, {len(wrong)} are wrong")
    return wrong


def check_old_models(program: Path, folder: Path) -> list[str]:
    """The public models of opset 9 in the onnx package, where each weight is one number repeated."""
    sources = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
    image = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
    for source in sources:
        (folder / source.stem).mkdir()
        shutil.copy(source, folder / source.stem / "model.onnx")
        np.save(folder / source.stem / "input_0.npy", image)
    subprocess.run([program, "run", folder], check=True)

    faults = []
    for source in sources:
        if reason := refusal(folder / source.stem):
            faults.append(f"{source.stem}: {reason}")
        elif not alike(arrays(folder / source.stem, "output")[0], in_runtime(source, [image])[0]):
            faults.append(f"{source.stem}: values")
    print(f"ONNX Runtime {onnxruntime.__version__}: {len(sources)} models of opset 9, {len(faults)} faults")
    return faults


def read_gradient(path: Path) -> dict[str, Array]:
    data = path.read_bytes()
    size = int.from_bytes(data[:8], "little")
    entries = {name: entry for name, entry in json.loads(data[8 : 8 + size]).items() if entry.get("dtype") == "F32"}
    return {
        name: np.frombuffer(data[8 + size :][slice(*entry["data_offsets"])], np.float32).reshape(entry["shape"])
        for name, entry in entries.items()
    }


def check_imports(program: Path, folder: Path) -> list[str]:
    """Values, the gradients of the weights that the export leaves as they are, and ebb's export of the import."""
    expected = {}
    for name, case in (SMALL | LARGE).items():
        model, x = case.model(), case.input(3)
        y = model(x)
        y.sin().sum().backward()
        for exporter in case.exporters:
            place = folder / f"{name}_{exporter}"
            place.mkdir()
            export(model, x[:2], place / "model.onnx", exporter)
            np.save(place / "input_0.npy", x.numpy())
            (place / "train").touch()
            expected[place] = model, y.detach().numpy()
    subprocess.run([program, "run", folder], check=True)

    faults, compared = [], 0
    for place, (model, y) in expected.items():
        if reason := refusal(place):
            faults.append(f"{place.name}: {reason}")
            continue
        (ours,) = arrays(place, "output")
        is_faithful = alike(ours, y)
        if not is_faithful:
            print(f"  {place.name} differs from its model, so ONNX Runtime judges whether the file does")
            (y,) = in_runtime(place / "model.onnx", arrays(place, "input"))
        results = {"values": (ours, y)}
        results["export"] = in_runtime(place / "again.onnx", arrays(place, "input"))[0], y
        stored = {
            one.name: onnx.numpy_helper.to_array(one) for one in onnx.load(place / "model.onnx").graph.initializer
        }
        slopes = read_gradient(place / "gradient.safetensors")
        largest = max(float(weight.grad.abs().max()) for weight in model.parameters())
        for name, weight in model.named_parameters():
            # An export folds weights into one another, and unties GPT's table.
            is_kept = is_faithful and name in slopes and np.array_equal(stored[name], weight.detach().numpy())
            if is_kept and not (place.name.startswith("gpt") and name == "tokens.weight"):
                compared += 1
                if not close(slopes[name], weight.grad.numpy(), 1e-3, 1e-4 * largest):
                    faults.append(f"{place.name}: the gradient of {name}")
        faults += [f"{place.name}: {what}" for what, pair in results.items() if not alike(*pair)]
    print(f"PyTorch {torch.__version__}: {len(expected)} exports, {compared} weights' gradients, {len(faults)} faults")
    return faults


def check_exports(program: Path, folder: Path) -> list[str]:
    subprocess.run([program, "export", folder], check=True)
    faults, places = [], sorted(folder.iterdir())
    for place in places:
        if reason := refusal(place):
            faults.append(f"{place.name}: {reason}")
            continue
        pairs = zip(in_runtime(place / "model.onnx", arrays(place, "input")), arrays(place, "output"), strict=True)
        faults += [f"{place.name}: output {k}" for k, pair in enumerate(pairs) if not alike(*pair)]
    print(f"ONNX Runtime {onnxruntime.__version__}: {len(places)} of ebb's exports, {len(faults)} faults")
    return faults


def main() -> None:
    checks = {"nodes": check_node_tests, "old": check_old_models, "imports": check_imports, "exports": check_exports}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the built for_judges")
    parser.add_argument("--only", choices=checks)
    arguments = parser.parse_args()
    faults = []
    for name in [arguments.only] if arguments.only else checks:
        with tempfile.TemporaryDirectory() as folder:
            faults += checks[name](arguments.program.resolve(), Path(folder))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
