"""Naming the nearest valid choice."""

from collections.abc import Iterable
from difflib import get_close_matches


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    choices = sorted(valid)
    if nearest := get_close_matches(name.lower(), choices, n=1, cutoff=0.5):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; " + (
        f"expected one of {', '.join(choices)}" if choices else "there are none"
    )
