"""Printing to a terminal. Whatever came from outside stays text."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from appliance.model.text import one_line, printable
from appliance.model.units import spell_duration

_COLOURS = {
    **dict.fromkeys(["done", "completed", "success", "ok"], "32"),
    **dict.fromkeys(["dead", "failed", "failure", "problem"], "31"),
    **dict.fromkeys(["queued", "leased", "processing", "paused"], "33"),
    "ignored": "2",
}


def styled(text: str, code: str | None) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if code and sys.stdout.isatty() else text


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "Nothing.") -> None:
    """Plain columns, a row a line, so that grep and awk work on them."""
    cells = [[_cell(value) for value in row] for row in rows]
    if not cells:
        print(empty)
        return
    widths = [max(len(cell) for cell in column) for column in zip(titles, *cells, strict=True)]
    widths[-1] = 0
    print(styled("  ".join(map(str.ljust, map(str.upper, titles), widths)), "1"))
    for row in cells:
        padded = (
            styled(cell.ljust(width), _COLOURS.get(cell)) for cell, width in zip(row, widths, strict=True)
        )
        print("  ".join(padded))


def _cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    return f"{value:,}" if type(value) is int else one_line(str(value), 160)


def ago(time: str | None) -> str | None:
    if time is None:
        return None
    age = datetime.now(UTC) - datetime.fromisoformat(time)
    return f"{spell_duration(max(round(age.total_seconds()), 1))} ago"


@contextmanager
def working(message: str) -> Iterator[None]:
    """A spinner, on a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(message):
        yield
