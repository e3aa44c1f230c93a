"""The geometry of charts. All of it is in percent, so that a chart fits any width with no script."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from appliance.model.units import DAY, HOUR, MINUTE


class Piece(NamedTuple):
    series: int
    top: float
    height: float


def columns(
    points: Iterable[Any], paths: Sequence[str], missing: int | None
) -> list[tuple[datetime, list[Any]]]:
    """Each point's start, and its figures at some dotted paths."""

    def figure(found: Any, path: str) -> Any:
        for name in path.split("."):
            found = found and getattr(found, name)
        return missing if found is None else found

    return [(point.start, [figure(point, path) for path in paths]) for point in points]


def axis_top(values: Iterable[float | None], of_time: bool = False) -> float:
    """A round figure, with a round half, that no value exceeds."""
    most = max((value or 0 for value in values), default=0)
    unit = next((unit for unit in (DAY, HOUR, MINUTE) if of_time and most > 2 * unit), 1)
    half = max(most / unit / 2, 1)
    power: int = 10 ** math.floor(math.log10(half))
    steps = (1, 2, 3, 4, 5, 6, 8, 10) if power == 1 else (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
    return 2 * unit * next(round(step * power) for step in steps if step * power >= half)


def stack(values: Sequence[float], top: float) -> list[Piece]:
    """One column's values, from the floor up. The smallest still shows."""
    pieces, floor = [], 100.0
    for series, value in enumerate(values):
        if value:
            height = min(max(100 * value / top, 1), floor)
            floor -= height
            pieces.append(Piece(series, round(floor, 2), round(height, 2)))
    return pieces


def line(values: Sequence[float | None], top: float) -> str:
    """An SVG path through the middles of the columns. It breaks where there is no data.

    Each point is also a line of no length, which a round pen draws as a dot.
    """
    moves = []
    for place, value in enumerate(values):
        if value is not None:
            point = f"{100 * (place + 0.5) / len(values):.2f} {100 - 100 * value / top:.2f}"
            moves.append(f"{'L' if place and values[place - 1] is not None else 'M'}{point}h0")
    return "".join(moves)


def stretch(start: datetime, end: datetime, first: datetime, last: datetime) -> tuple[float, float]:
    """Where a bar of a timeline begins, and its width."""
    whole = max((last - first).total_seconds(), 1)
    left = min(max(100 * (start - first).total_seconds() / whole, 0), 99.5)
    return round(left, 2), round(min(max(100 * (end - start).total_seconds() / whole, 0.5), 100 - left), 2)
