"""Lays out the chart of accuracy against cost. It is plain SVG, so the page's colours serve light, dark and print."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ownbench.warehouse.query import Row

WIDTH, HEIGHT = 900, 500
LEFT, RIGHT, TOP, BOTTOM = 56, 884, 16, 450
LINE_HEIGHT, DOT = 15, 7
MAX_LABEL_CHARACTERS = 44
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class Box:
    """Describes a rectangle on the chart."""

    x: float
    y: float
    width: float
    height: float

    def overlaps(self, other: "Box") -> bool:
        across = self.x < other.x + other.width and other.x < self.x + self.width
        return across and self.y < other.y + other.height and other.y < self.y + self.height


@dataclass
class Point:
    """Places one config on the chart, with the ends of its task interval."""

    row: Row
    x: float
    y: float
    low: float
    high: float
    text: str
    label: Box | None = None
    """Where the label goes, or None if there is no room for it."""

    @property
    def leader_end(self) -> tuple[float, float] | None:
        """Returns where the line from the point to its label ends, or None if the label is close enough without one."""
        if (box := self.label) is None:
            return None
        end = min(max(self.x, box.x), box.x + box.width), min(max(self.y, box.y), box.y + box.height)
        return end if math.dist(end, (self.x, self.y)) > 2 * DOT else None


@dataclass(frozen=True)
class Chart:
    """Holds everything that the chart's template draws, in SVG coordinates."""

    points: list[Point]
    frontier: list[Point]
    effort_lines: list[list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def build_chart(rows: Sequence[Row]) -> Chart | None:
    """Lays out leaderboard rows with cost on a log scale, so every cost must be above 0."""
    if not rows:
        return None
    costs = [math.log10(row["cost_per_task_usd"]) for row in rows]
    cheapest, priciest = min(costs) - 0.2, max(costs) + 0.3
    lowest: int = math.floor(10 * min(row["task_low"] for row in rows))
    highest: int = max(math.ceil(10 * max(row["task_high"] for row in rows)), lowest + 1)

    def x_of(usd: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log10(usd) - cheapest) / (priciest - cheapest), 1)

    def y_of(share: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (10 * share - lowest) / (highest - lowest), 1)

    def point_of(row: Row) -> Point:
        y, low, high = (y_of(row[key]) for key in ("accuracy", "task_low", "task_high"))
        return Point(row, x_of(row["cost_per_task_usd"]), y, low, high, _shorten(row["name"]))

    points = list(map(point_of, rows))
    frontier = sorted((point for point in points if point.row["on_frontier"]), key=lambda point: point.x)
    _place_labels(sorted(points, key=lambda point: not point.row["on_frontier"]), frontier)
    steps = (1, 2, 5) if priciest - cheapest < 4 else (1,)
    ticks = (step * 10.0**power for power in range(math.floor(cheapest), math.ceil(priciest)) for step in steps)
    return Chart(
        points,
        frontier,
        _effort_lines(points),
        [
            (x_of(usd), f"${usd:.{max(2 * (usd < 1), -math.floor(math.log10(usd)))}f}")
            for usd in ticks
            if LEFT <= x_of(usd) <= RIGHT
        ],
        [(y_of(tenth / 10), f"{tenth}0%" if tenth else "0%") for tenth in range(lowest, highest + 1)],
    )


def _shorten(name: str) -> str:
    half = MAX_LABEL_CHARACTERS // 2
    return name if len(name) <= MAX_LABEL_CHARACTERS else f"{name[:half]}…{name[-half:]}"


def _effort_lines(points: list[Point]) -> list[list[Point]]:
    """Groups the points that differ only in reasoning effort, each group ordered from least effort to most."""
    families = defaultdict(list)
    for point in points:
        if point.row["effort"] in EFFORTS:
            family = tuple(point.row[key] for key in ("harness", "harness_version", "model", "setup_digest"))
            families[family].append(point)
    return [sorted(line, key=lambda it: EFFORTS.index(it.row["effort"])) for line in families.values() if line[1:]]


def _place_labels(points: list[Point], frontier: list[Point]) -> None:
    """Puts each label in the nearest free place. The page fits the text to its box, so labels overlap in no font."""
    taken = [Box(point.x - DOT, point.y - DOT, 2 * DOT, 2 * DOT) for point in points]
    taken += [Box(left.x, left.y - 1, right.x - left.x, 2) for left, right in pairwise(frontier)]
    for point in points:
        free = (box for box in _label_positions(point) if _is_inside(box) and not any(map(box.overlaps, taken)))
        if label := next(free, None):
            point.label = label
            taken.append(Box(label.x - 3, label.y - 1, label.width + 6, label.height + 2))


def _label_positions(point: Point) -> Iterator[Box]:
    width = round(
        sum(
            3.6 if c in "iljtf.-:/ " else 8 if c.isupper() or c in "mw" else 6.7 if c.isascii() else 12
            for c in point.text
        )
    )
    for shift in (0, 14, -14, -30, 30, -46, 46, -62, 62, -78, 78, -94, 94, -110, 110):
        gap = DOT + 3 + abs(shift) / 4
        for x in (point.x + gap, point.x - gap - width):
            yield Box(round(x, 1), round(point.y + shift - LINE_HEIGHT / 2, 1), width, LINE_HEIGHT)


def _is_inside(box: Box) -> bool:
    return box.x > LEFT and box.x + box.width <= WIDTH and box.y >= 0 and box.y + box.height <= BOTTOM
