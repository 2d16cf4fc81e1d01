"""Runs clang-tidy on a build's sources, many at a time.

Most of clang-tidy's time goes on headers, so sources that are compiled with the same flags are checked as one
translation unit. Those that do not compile in company, as when two use one private name, are tried again apart.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMPILER_ERROR = re.compile(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)
# Dropping these lets more sources share a batch.
IRRELEVANT_FLAG = re.compile(r"-O\d|-W.*|-fsanitize.*|-fno-sanitize.*")


@dataclass(frozen=True)
class Batch:
    compiler: str
    flags: tuple[str, ...]
    sources: list[Path]


def read_batches(build: Path) -> list[Batch]:
    """Groups the sources of compile_commands.json by their flags, leaving out generated ones."""
    groups: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    # A kernel is compiled for each instruction set, and checked for the last.
    entries = {
        Path(entry["file"]).resolve(): entry for entry in json.loads((build / "compile_commands.json").read_text())
    }
    for source, entry in entries.items():
        words = shlex.split(entry["command"])
        command = tuple(word for word in words[: words.index("-o")] if not IRRELEVANT_FLAG.fullmatch(word))
        if not source.is_relative_to(build):
            groups[command].append(source)
    return [Batch(command[0], command[1:], sources) for command, sources in groups.items()]


def joined(sources: list[Path]) -> str:
    """One translation unit of all the sources, in which each program's entry point has a name of its own."""
    return "".join(
        f"#define main main_{number}\n#define LLVMFuzzerTestOneInput fuzz_{number}\n"
        f'#include "{source}"\n#undef main\n#undef LLVMFuzzerTestOneInput\n'
        for number, source in enumerate(sources)
    )


def run_clang_tidy(program: str, batch: Batch) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        unit = Path(folder) / "batch.cpp"
        unit.write_text(joined(batch.sources))
        arguments = [batch.compiler, *batch.flags, "-w", "-ferror-limit=0", "-c", str(unit)]
        database = [{"directory": folder, "file": str(unit), "arguments": arguments}]
        (Path(folder) / "compile_commands.json").write_text(json.dumps(database))
        command = [program, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", folder, str(unit)]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def passes(program: str, batch: Batch) -> bool:
    result = run_clang_tidy(program, batch)
    broken = {Path(name) for name in COMPILER_ERROR.findall(result.stdout)}
    if broken and len(batch.sources) > 1:
        apart = [source for source in batch.sources if source in broken]
        if len(apart) in (0, len(batch.sources)):
            apart = batch.sources[::2]
        rest = [source for source in batch.sources if source not in apart]
        verdicts = [passes(program, Batch(batch.compiler, batch.flags, part)) for part in (rest, apart)]
        return all(verdicts)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def select(batches: list[Batch], paths: list[Path]) -> list[Batch]:
    """Keeps the sources that are among the paths, or in a folder that is."""
    for path in paths:
        if not any(source.is_relative_to(path) for batch in batches for source in batch.sources):
            sys.exit(f"{path}: the build compiles no such source; a header is checked with the sources that use it")
    kept = (
        Batch(batch.compiler, batch.flags, [s for s in batch.sources if any(map(s.is_relative_to, paths))])
        for batch in batches
    )
    return [batch for batch in kept if batch.sources]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", default="clang-tidy")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="sources, or folders of them")
    options = parser.parse_args()

    batches = select(read_batches(options.build.resolve()), [path.resolve() for path in options.paths])
    batches.sort(key=lambda batch: len(batch.sources), reverse=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(lambda batch: passes(options.clang_tidy, batch), batches))
    print(f"clang-tidy checked {sum(len(batch.sources) for batch in batches)} sources")
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
