"""The sides of the benchmark: how each is installed, built and started."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
PEERS = BENCH / "peers"
HARNESS = BENCH / "harness"
OPTIMISATION = ["-std=c++20", "-O3", "-march=native", "-DNDEBUG"]


class BenchError(Exception):
    """A failure that the user can act on, printed without a traceback."""


@dataclass(frozen=True)
class Side:
    """A program that answers the protocol of `worker.py`."""

    name: str
    command: Sequence[str]
    variables: dict[str, str] = field(default_factory=dict)
    slow_to_start: bool = False  # Then one process serves every workload; otherwise each case gets a fresh one.
    version: str = ""


def own_side(name: str, build_dir: Path, target: str) -> Side:
    program = build_dir / "bench" / target
    if not program.is_file():
        raise BenchError(f"{program} is missing: use `./run bench`, or build {target} and set EBB_BUILD_DIR")
    return Side(name, [str(program), "--serve"])


def own_sides(build_dir: Path) -> list[Side]:
    """ebb, and the limits that it is held against: bare products, the FMA peak, a hand-written pullback."""
    return [own_side("ebb", build_dir, "ebb_bench"), own_side("limit", build_dir, "ebb_bench_limits")]


def peers_dir() -> Path:
    return Path(os.environ.get("EBB_PEERS_DIR", BENCH.parent / ".deps" / "peers")).resolve()


def _execute(what: str, command: Sequence[str | Path]) -> None:
    print(f"{what}...", file=sys.stderr)
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise BenchError(f"{what} failed: {' '.join(map(str, command))}")


def environment(name: str) -> Path:
    """The conda environment of `peers/<name>.yml`, made anew if that file has changed."""
    specification = PEERS / f"{name}.yml"
    prefix = peers_dir() / name
    installed = prefix / specification.name
    if not installed.is_file() or installed.read_bytes() != specification.read_bytes():
        installer = os.environ.get("MAMBA_EXE") or shutil.which("micromamba") or shutil.which("mamba")
        if installer is None:
            raise BenchError("--peers installs from conda-forge, and needs micromamba or mamba on the PATH")
        _execute(f"installing {name}", [installer, "create", "-q", "-y", "-p", prefix, "-f", specification])
        shutil.copy(specification, installed)
    return prefix


def _version(prefix: Path, package: str) -> str:
    records = sorted(prefix.glob(f"conda-meta/{package}-[0-9]*.json"))
    return f"{package} {records[-1].name.split('-')[-2]}" if records else package


def _program(prefix: Path, source: Path, flags: Sequence[str], libraries: Sequence[str]) -> Path:
    """Builds a C++ peer with its environment's compiler. Each object is named by a hash of what went into it."""
    compiler = prefix / "bin" / f"{os.uname().machine}-conda-linux-gnu-g++"
    folder = prefix / "ebb-bench"
    folder.mkdir(exist_ok=True)
    headers = b"".join(header.read_bytes() for header in sorted(HARNESS.glob("*.hpp")))
    objects = []
    for unit in [source, *sorted(HARNESS.glob("*.cpp"))]:
        key = hashlib.sha256(unit.read_bytes() + headers + " ".join([*OPTIMISATION, *flags]).encode()).hexdigest()
        objects.append(folder / f"{unit.stem}-{key[:16]}.o")
        if not objects[-1].is_file():
            _execute(f"compiling {unit.name}", [compiler, *OPTIMISATION, *flags, "-c", unit, "-o", objects[-1]])
    key = hashlib.sha256(" ".join([*map(str, objects), *libraries]).encode()).hexdigest()
    program = folder / f"{source.stem}-{key[:16]}"
    if not program.is_file():
        search = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
        _execute(f"linking {source.stem}", [compiler, *objects, "-o", program, "-pthread", *search, *libraries])
    return program


def libtorch() -> Side:
    prefix = environment("libtorch")
    libraries = ["-Wl,--allow-shlib-undefined", "-ltorch_cpu", "-lc10"]
    program = _program(prefix, PEERS / "libtorch_side.cpp", [f"-isystem{prefix}/include"], libraries)
    return Side("libtorch", [str(program), "--serve"], version=_version(prefix, "libtorch"))


def stan() -> Side:
    prefix = environment("stan")
    root = prefix / "bin" / "cmdstan" / "stan" / "lib" / "stan_math"
    bundled = [next(root.glob(pattern)) for pattern in ["lib/eigen_*", "lib/boost_*", "lib/sundials_*/include"]]
    flags = [f"-isystem{folder}" for folder in [root, *bundled, prefix / "include"]]
    flags += ["-D_REENTRANT", "-DTBB_INTERFACE_NEW", "-DBOOST_DISABLE_ASSERTS", "-DSTAN_NO_RANGE_CHECKS", "-w"]
    program = _program(prefix, PEERS / "stan_side.cpp", flags, ["-ltbb"])
    return Side("stan", [str(program), "--serve"], version=f"Stan Math of {_version(prefix, 'cmdstan')}")


def _python_side(name: str, prefix: Path, variables: dict[str, str]) -> Side:
    command = [str(prefix / "bin" / "python"), "-s", str(PEERS / f"{name}_side.py")]
    return Side(name, command, variables, slow_to_start=True, version=_version(prefix, name))


def pytorch() -> Side:
    prefix = environment("torch")
    variables = {
        "CXX": str(prefix / "bin" / "g++"),
        "TORCHINDUCTOR_CACHE_DIR": str(prefix / "ebb-bench" / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # No pool of compilers lingering beside the timings.
    }
    return _python_side("pytorch", prefix, variables)


def pytorch_survey() -> Side:
    python = os.environ.get("EBB_TORCH_PYTHON") or str(environment("torch") / "bin" / "python")
    return Side("pytorch", [python, "-s", str(PEERS / "pytorch_survey.py")], slow_to_start=True)


def jax() -> Side:
    return _python_side("jax", environment("jax"), {})


def numpyro() -> Side:
    return _python_side("numpyro", environment("jax"), {})


PEER_SIDES = {make.__name__: make for make in [libtorch, pytorch, jax, numpyro, stan]}
