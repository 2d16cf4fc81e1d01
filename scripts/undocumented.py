"""Lists the names in namespace ebb that have no comment, given the folder of Doxygen's XML, and fails if there are any.

Overloads share a name, so one comment serves them all. A struct of options is described by its fields and by the
function that takes it.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def declarations(folder: Path) -> Iterator[tuple[str, ElementTree.Element]]:
    namespace = ElementTree.parse(folder / "namespaceebb.xml")
    for member in namespace.iter("memberdef"):
        yield member.findtext("name", ""), member
    for inner in [*namespace.iter("innerclass"), *namespace.iter("innerconcept")]:
        for compound in ElementTree.parse(folder / f"{inner.attrib['refid']}.xml").iter("compounddef"):
            yield compound.findtext("compoundname", "").removeprefix("ebb::"), compound


def is_documented(declaration: ElementTree.Element) -> bool:
    return any(declaration.find(f"{part}description/para") is not None for part in ("brief", "detailed"))


def main() -> int:
    places: dict[str, str] = {}
    documented = set()
    for full_name, declaration in declarations(Path(sys.argv[1])):
        name = full_name if full_name.startswith("operator") else full_name.partition("<")[0]
        for location in declaration.findall("location"):
            places.setdefault(name, location.attrib["file"])
        if is_documented(declaration) or name.endswith("Options"):
            documented.add(name)
    missing = sorted(f"{place}: {name} has no comment" for name, place in places.items() if name not in documented)
    for line in missing:
        print(line, file=sys.stderr)
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
