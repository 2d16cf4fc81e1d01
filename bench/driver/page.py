"""Rewrites what the manual takes from a run: the figures and their chart, and the README's headline."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from . import chart, report, targets
from .results import Results
from .sides import BenchError
from .table import Table, duration, times

HEADLINES = {
    "step_tiny": "a small classifier, with an Adam step",
    "step_vae": "the VAE, with an Adam step",
    "step_gpt": "a small transformer, with an AdamW step",
    "step_lstm": "an LSTM, with an AdamW step",
    "index_sum": "`z += x[i]` over 10,000 elements",
    "mvnormal": "a 250-dimensional Gaussian",
}


def _items(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)


def _figures(results: Results, page: Path) -> Iterator[str]:
    if drawing := chart.svg(results):
        picture = page.with_suffix(".svg")
        picture.write_text(drawing)
        yield f"![The fastest peer's time over ebb's, for each workload]({picture.name})"
    yield _items(report.setup(results))
    for threads in results.thread_counts:
        table = report.sides_table(results, threads)
        yield f"### {table.title}"
        yield _items([*report.means(results, threads), *report.peers_ahead(results, threads)])
        yield table.markdown()
    if (cliffs := report.cliff_table(results)).rows:
        yield f"### {cliffs.title}"
        yield cliffs.markdown()


def _headline(results: Results, _: Path) -> Iterator[str]:
    comparisons = {comparison.workload: comparison for comparison in results.section("workloads", 1)}
    rows = []
    for name, what in HEADLINES.items():
        if (each := comparisons.get(name)) and (ours := targets.headline(each)) and (peer := each.fastest()):
            theirs = f"{duration(peer.median)}, {report.PEERS[peer.label]}"
            rows.append([what, duration(ours.median), theirs, times(peer.median / ours.median)])
    yield Table("", ["a value and its gradient", "ebb", "fastest peer", "ratio"], rows).markdown()
    yield _items([*report.means(results, 1), *report.peers_ahead(results, 1)])


PARTS = {"figures": _figures, "headline": _headline}


def marks(part: str) -> tuple[str, str]:
    return f"<!-- {part}: begin -->", f"<!-- {part}: end -->"


def rewrite(page: Path, part: str, blocks: Iterable[str]) -> bool:
    """Puts the blocks between the marks of a part, if the page has them."""
    before, begin, rest = page.read_text().partition(marks(part)[0])
    _, end, after = rest.partition(marks(part)[1])
    if begin and end:
        page.write_text("\n\n".join([before + begin, *filter(None, blocks), end + after]))
    return bool(begin and end)


def lacks(page: Path, parts: Iterable[str]) -> BenchError:
    return BenchError(f"{page} needs the lines {', or '.join(' and '.join(marks(part)) for part in parts)}")


def update(page: Path, results: Results) -> None:
    if not any(rewrite(page, part, blocks(results, page)) for part, blocks in PARTS.items()):
        raise lacks(page, PARTS)
