"""Tables, and the numbers in them, as aligned text or as Markdown."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def _filled(self) -> list[list[str]]:
        """The header and the rows, without the columns that this run left empty."""
        kept = [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]
        return [[line[i] for i in kept] for line in [self.header, *self.rows]]

    def text(self) -> str:
        lines = self._filled()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = ["  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines]
        return "\n".join([self.title, *(line.rstrip() for line in aligned)])

    def markdown(self) -> str:
        header, *rows = self._filled()
        lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _figure(number: float) -> str:
    return f"{number:.0f}" if number >= 99.95 else f"{number:#.3g}"


def duration(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3), ("us", 1e-6)]:
        if seconds >= size:
            return f"{_figure(seconds / size)} {unit}"
    return f"{_figure(seconds * 1e9)} ns"


def amount(size: float | None) -> str:
    if size is None:
        return ""
    for unit, factor in [("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)]:
        if size >= factor:
            return f"{_figure(size / factor)} {unit}"
    return f"{size:.0f} B"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{_figure(ratio)}x"
