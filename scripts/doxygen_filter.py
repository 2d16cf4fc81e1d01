"""Prints a header in the form that Doxygen needs.

In ebb's headers a comment describes all the declarations under it, up to the next blank line or comment. Doxygen would
give it to the first alone, so each such paragraph is marked as a group. The comment at the top describes the file.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

OPENS_A_SCOPE = re.compile(r"\s*(template <.*>\s*)?(struct|class|enum|namespace|#define)")


def depth_change(line: str) -> int:
    code = re.sub(r'"(\\.|[^"\\])*"|\'(\\.|[^\'\\])\'|//.*', "", line)
    return code.count("{") - code.count("}")


def paragraph_end(lines: list[str], start: int) -> int | None:
    """Where the declarations from `start` end. None if one has members, whose own comments come next."""
    depth = 0
    for at in range(start, len(lines)):
        line = lines[at]
        if depth == 0 and OPENS_A_SCOPE.match(line):
            return None
        if depth == 0 and (not line.strip() or line.lstrip().startswith(("///", "}", "#")) or line.endswith("e:")):
            return at
        depth += depth_change(line)
    return None


def grouped(lines: list[str]) -> Iterator[str]:
    at = 0
    while at < len(lines):
        code = at
        while code < len(lines) and lines[code].lstrip().startswith("///"):
            code += 1
        end = paragraph_end(lines, code) if code > at else None
        if end is None:
            end = max(code, at + 1)
            yield from lines[at:end]
        else:
            yield from ["/** @{ */", *lines[at:end], "/** @} */"]
        at = end


def with_file_comment(text: str) -> str:
    def as_documentation(match: re.Match[str]) -> str:
        return "/// @file\n" + re.sub(r"(?m)^//", "///", match[1])

    return re.sub(r"\A#pragma once\n\n((?://(?!/).*\n)+)", as_documentation, text)


if __name__ == "__main__":
    header = with_file_comment(Path(sys.argv[1]).read_text(encoding="utf-8"))
    print("\n".join(grouped(header.splitlines())))
