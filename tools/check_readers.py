"""Reads what ebb writes with CmdStanPy, ArviZ and safetensors.torch, by the calls that the manual gives.

micromamba create --prefix .deps/readers --file third_party/environment-readers.yml
./run build for_readers
micromamba run --prefix .deps/readers python tools/check_readers.py build/conda/tests/readers/for_readers
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import arviz
import cmdstanpy
import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file, load_model, save_file, save_model

# What tests/readers/for_readers.cpp records at each draw.
RECORDED = {
    "table": [[10, 20, 30], [40, 50, 60]],
    "rows": [[1, 2, 3], [11, 12, 13]],
    "grid": [[0, 1, 2], [10, 11, 12]],
    "gap_1": 0,
    "gap_3": 1,
    "draw_2": 7,
    "a_b_c": 8,
}


def tied_model() -> torch.nn.Sequential:
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 3))
    model[2].weight = model[0].weight
    return model


def check_draws(folder: Path, stem: str) -> None:
    fit = cmdstanpy.from_csv(sorted(str(path) for path in folder.glob(f"{stem}_*.csv")))
    data = arviz.from_cmdstanpy(fit)
    w = np.load(folder / f"{stem}_w.npy")

    assert_array_equal(sorted(fit.stan_variables()), sorted(["w", *RECORDED]))
    assert_array_equal(fit.stan_variable("w"), np.concatenate(w), strict=True)
    assert_array_equal(fit.max_treedepths, 0)
    assert_array_equal(data.posterior["w"], w, strict=True)
    assert_array_equal(data.sample_stats["energy"], np.load(folder / f"{stem}_energy.npy"))
    for name, expected in RECORDED.items():
        assert_array_equal(fit.stan_variable(name)[-1], np.array(expected, float), strict=True)
        assert_array_equal(data.posterior[name][-1, -1], expected)
    # This runs CmdStan's own stansummary.
    assert_allclose(fit.summary().loc["w[2,1,2]", "Mean"], w[:, :, 1, 0, 1].mean(), rtol=1e-4)


def check_weights(folder: Path, original: torch.nn.Sequential) -> None:
    path = folder / "from_ebb.safetensors"
    by_names, as_model = tied_model(), tied_model()
    by_names.load_state_dict(load_file(path))
    # load_model takes the second name of a tied weight for an extra.
    missing, extra = load_model(as_model, path, strict=False)
    assert_array_equal([*missing, *extra], ["2.weight"])

    for model in by_names, as_model:
        for name, value in original.state_dict().items():
            factor = 2 if name in ("0.weight", "2.weight") else 1
            assert_array_equal(model.state_dict()[name], factor * value, err_msg=name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the built for_readers")
    program = parser.parse_args().program.resolve()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        weights = folder / "from_pytorch.safetensors"
        model = tied_model()
        model(torch.randn(5, 3))  # Moves BatchNorm's statistics.
        save_model(model, str(weights))
        subprocess.run([program], cwd=folder, check=True)
        check_weights(folder, model)
        for stem in "nuts", "hmc":
            check_draws(folder, stem)

        model[1].num_batches_tracked.zero_()
        save_file({key: value.clone() for key, value in model.state_dict().items() if "num_" not in key}, weights)
        subprocess.run([program], cwd=folder, check=True)
        check_weights(folder, model)

    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in (cmdstanpy, arviz, torch))
    print(f"ebb's files are read rightly by {versions}")


if __name__ == "__main__":
    main()
