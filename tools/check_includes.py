#!/usr/bin/env python3
"""Check that each folder of libreplay includes only from those above it in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def faults(root: Path) -> Iterator[str]:
    page = (root / "docs/architecture.md").read_text()
    order = re.findall(r"^\| `libreplay/(\w+)` ", page, re.MULTILINE)
    library = root / "libreplay"
    for path in sorted(library.rglob("*.?pp")):
        place, folder = path.relative_to(root), path.relative_to(library).parts[0]
        if folder not in order:
            yield f"{place}: add its folder to the table in docs/architecture.md"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            included = re.match(r'#include "([^"/]+)/', line)
            if included and included[1] not in order[: order.index(folder) + 1]:
                yield f"{place}:{number}: {folder}/ may not include from {included[1]}/"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parents[1])) or None)
