"""Passes .npz archives to and from NumPy, and reads a killed and resumed metrics log with TensorBoard.

micromamba create --prefix .deps/judges --file third_party/environment-judges.yml
./run build for_data
.deps/judges/bin/python tools/check_data.py build/conda/tests/readers/for_data
"""

import argparse
import csv
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tensorboard
from numpy.testing import assert_array_equal, assert_equal
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

COUNTING = np.arange(24).reshape(2, 3, 4)
# Each array, and the type in which it comes back.
ARRAYS = {
    "singles": (COUNTING.astype("f4"), "f4"),
    "layer/poids é": (np.asfortranarray(COUNTING.astype(">f8")), "f8"),
    "halves": (COUNTING.astype("f2"), "f4"),
    "shorts": (-COUNTING.astype("i2"), "i8"),
    "pixels": (np.random.default_rng(0).integers(0, 256, 3_000_000, "u1"), "u1"),
    "mask": (COUNTING > 5, "?"),
    "scalar": (np.array(np.nan), "f8"),
    "none": (np.zeros((0, 3)), "f8"),
}
# What tests/readers/for_data.cpp logs, less the steps that its second run takes back.
LOGGED = {
    "loss": [(step, 1.25 + (step > 200) + (step > 250)) for step in range(1, 261)],
    "test/précision, %": [(100, 100), (200, 200)],
}


def check_archives(folder: Path) -> None:
    assert_equal(np.load(folder / "empty_again.npz").files, [])
    for stem in "stored", "deflated":
        archive = np.load(folder / f"{stem}_again.npz")
        assert_equal(sorted(archive.files), sorted(ARRAYS))
        for name, (array, dtype) in ARRAYS.items():
            assert_array_equal(archive[name], array.astype(dtype), strict=True, err_msg=name)


def check_log(folder: Path) -> None:
    with (folder / "metrics.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    # The first is what scripts use, and the second what the server does.
    scalars = event_accumulator.EventAccumulator(str(folder)).Reload()
    tensors = plugin_event_accumulator.EventAccumulator(str(folder)).Reload()
    for name, expected in LOGGED.items():
        assert_equal([(int(row["step"]), float(row[name])) for row in rows if row[name]], expected)
        assert_equal([(event.step, event.value) for event in scalars.Scalars(name)], expected)
        assert_equal([(event.step, event.tensor_proto.float_val[0]) for event in tensors.Tensors(name)], expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the built for_data")
    program = parser.parse_args().program.resolve()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        arrays = {name: array for name, (array, _) in ARRAYS.items()}
        np.savez(folder / "stored.npz", allow_pickle=False, **arrays)
        np.savez_compressed(folder / "deflated.npz", allow_pickle=False, **arrays)
        np.savez(folder / "empty.npz")
        subprocess.run([program], cwd=folder, check=True)
        check_archives(folder)

        for path in (folder / "log").iterdir():
            path.write_bytes(path.read_bytes()[:-7])  # As a kill may leave it.
        subprocess.run([program, "resume"], cwd=folder, check=True)
        check_log(folder / "log")

    print(f"ebb's files are read rightly by NumPy {np.__version__} and TensorBoard {tensorboard.__version__}")


if __name__ == "__main__":
    main()
