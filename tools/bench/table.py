"""What a part of the benchmark is given, and what it gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.clients import Client
from bench.rig import Rig


@dataclass
class Bench:
    rig: Rig
    client: Client
    seconds: int
    conversation: Path


class Figure:
    """One round of a row of the table. Its text has a {} for each value."""

    def __init__(self, label: str, text: str, *values: float) -> None:
        self.label, self.text, self.values = label, text, values


Figures = Iterator[Figure]


def rounded(value: float) -> str:
    """Two digits would hide a tenth of a ratio near 1."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.{3 if 1 <= value < 2 else 2}g}"


def typical(rounds: list[Figure]) -> str:
    """The text, with the median of each value."""
    medians = (median(values) for values in zip(*(one.values for one in rounds), strict=True))
    return rounds[0].text.format(*map(rounded, medians))
