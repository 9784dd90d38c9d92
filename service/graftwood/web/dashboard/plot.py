"""Where a small chart's points and ticks go. The macro `plot` draws it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

WIDTH, HEIGHT = 440, 280
LEFT, RIGHT, TOP, BOTTOM = 58, WIDTH - 22, 12, HEIGHT - 44


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""
    style: str = ""


class Line(NamedTuple):
    points: Sequence[Point]
    style: str


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]
    is_percent: bool = False
    is_log: bool = False
    labels: Mapping[int, str] | None = None  # by tick, for an axis of dates

    @classmethod
    def covering(cls, title: str, values: Sequence[float], is_percent: bool = False) -> Self:
        """An axis of shares, or else of counts, whose ticks are whole numbers."""
        low, high = min(values), max(values)
        finest = min(0.001, max(-low, high) / 100 or 1) if is_percent else 1
        rough = max((high - low) / 4, finest)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls(title, [step * tick for tick in range(first, last + 1)], is_percent)

    @classmethod
    def of_amounts(cls, title: str, values: Sequence[float]) -> Self:
        """An axis of plain numbers of any size."""
        return replace(cls.covering(title, values, is_percent=True), is_percent=False)

    def share(self, value: float) -> float:
        scale = math.log if self.is_log else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return (scale(value) - low) / (high - low)

    def label(self, tick: float) -> str:
        if self.labels:
            return self.labels[int(tick)]
        if self.is_percent:
            return f"{100 * tick:.4g}%"
        largest = max(map(abs, self.ticks))  # six digits would run into the axis's title
        unit, letter = (1e6, "M") if largest >= 1e6 else (1e3, "k") if largest >= 1e5 else (1, "")
        return f"{tick / unit:,.10g}{letter if tick else ''}"


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    dots: Sequence[Point] = ()
    lines: Sequence[Line] = ()
    box = WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM

    @classmethod
    def by_size(cls, dots: Sequence[Point], title: str, lines: Sequence[Line] = ()) -> Self:
        """A rate against the number of leaves."""
        sizes = [dot.x for dot in dots]
        x = Axis.covering("Leaves", sizes)
        if max(sizes) > 30 * min(sizes):
            powers = range(
                math.floor(math.log10(min(sizes))), math.ceil(math.log10(max(sizes))) + 1
            )
            x = Axis("Leaves (log scale)", [10**power for power in powers], is_log=True)
        rates = [point.y for points in (dots, *(line.points for line in lines)) for point in points]
        return cls(x, Axis.covering(title, rates, True), dots, lines)

    def across(self, x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * self.x.share(x), 1)

    def down(self, y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * self.y.share(y), 1)

    def trace(self, line: Line) -> str:
        return " ".join(f"{self.across(point.x)},{self.down(point.y)}" for point in line.points)


def class_style(label: int) -> str:
    """The style that gives a line or a dot the colour of a class. figures.css has 24."""
    return f"c{label % 24}"
