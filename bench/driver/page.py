"""Rewrites the figures of the manual's page on performance, and its chart."""

from pathlib import Path

from . import chart, report
from .results import Results
from .sides import BenchError

BEGIN, END = "<!-- figures: begin -->", "<!-- figures: end -->"


def update(page: Path, results: Results) -> None:
    before, begin, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not begin or not end:
        raise BenchError(f"{page} needs the lines {BEGIN} and {END}, to hold the figures")
    blocks = [report.markdown(results)]
    if drawing := chart.svg(results):
        picture = page.with_suffix(".svg")
        picture.write_text(drawing)
        blocks.insert(0, f"![The fastest peer's time over ebb's, for each workload]({picture.name})")
    page.write_text("\n\n".join([before + BEGIN, *blocks, END + after]))
