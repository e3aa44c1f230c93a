"""Durations, sizes and times as people write them."""

import re
from datetime import UTC, datetime

SECOND, MINUTE, HOUR, DAY = 1, 60, 3600, 86400
KIB, MIB, GIB = 2**10, 2**20, 2**30

_SECONDS: dict[str, float] = {
    "ms": 0.001,
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], SECOND),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], MINUTE),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["w", "week", "weeks"], 7 * DAY),
}
_BYTES: dict[str, float] = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": KIB, "mib": MIB, "gib": GIB}
_TERM = re.compile(r"\s*(\d{1,12}(?:\.\d+)?)\s*([a-z]+)\s*")


class Duration(float):
    """Seconds, written like "250ms", "2s" or "1h30m"."""

    @classmethod
    def parse(cls, text: object) -> "Duration":
        return cls(_add_terms(text, _SECONDS, 'a duration, such as "250ms", "2s", "15m" or "3d"'))


class Size(int):
    """Bytes, written like "25MiB"."""

    @classmethod
    def parse(cls, text: object) -> "Size":
        return cls(_add_terms(text, _BYTES, 'a size, such as "256KiB" or "25MiB"'))


def _add_terms(text: object, units: dict[str, float], expected: str) -> float:
    spelling = text.lower() if isinstance(text, str) else ""
    terms = _TERM.findall(spelling)
    if not terms or _TERM.sub("", spelling) or any(unit not in units for _, unit in terms):
        raise ValueError(f"{text!r} is not {expected}")
    return sum(float(number) * units[unit] for number, unit in terms)


def parse_time(text: str, now: float) -> datetime:
    """Read an ISO 8601 date or time (UTC unless it says otherwise), or an age such as "2h"."""
    try:
        stated = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        try:
            return datetime.fromtimestamp(max(now - Duration.parse(text), 0), UTC)
        except ValueError:
            raise ValueError(
                f'{text!r} is not a time, such as "2027-01-31", "2027-01-31T09:30:00Z" or the age "2h"'
            ) from None
    return stated if stated.tzinfo else stated.replace(tzinfo=UTC)


def spell_duration(seconds: float) -> str:
    for unit, length in (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", SECOND)):
        if seconds >= length:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{seconds * 1000:.0f} ms"


def spell_size(size: float) -> str:
    for unit, length in (("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size >= length:
            return f"{round(size / length, 1):g} {unit}"
    return f"{size:.0f} B"
