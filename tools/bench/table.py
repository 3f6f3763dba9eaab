"""Figures and their Markdown."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    samples: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        return f"{self.median:.2f} ({min(self.samples):.2f} to {max(self.samples):.2f})"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        lines = (self.header, ["---"] * len(self.header), *self.rows)
        return f"### {self.title}\n\n" + "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def against_first(title: str, unit: str, figures: Mapping[str, Figure]) -> Table:
    """The first figure is the baseline."""
    baseline = next(iter(figures.values())).median
    rows = [(name, figure, f"{figure.median / baseline:.2f}") for name, figure in figures.items()]
    return Table(title, ("What", unit, "Ratio to the first"), rows)


def by_size(title: str, figures: Mapping[str, Figure]) -> Table:
    """A column for each contender, and a row for each figure that its samples name."""
    rows: dict[str, dict[str, Figure]] = {}
    for label, figure in figures.items():
        contender, _colon, name = label.partition(": ")
        rows.setdefault(name, {})[contender] = figure
    return Table(title, ("What", *next(iter(rows.values()))), [(name, *row.values()) for name, row in rows.items()])
