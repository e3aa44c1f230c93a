"""A pull request's changes, as numbered lines."""

import re
from typing import NamedTuple

from appliance.codeindex.related import Edit

LINE_CHARACTERS = 500

_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@(.*)")


class Line(NamedTuple):
    # "+", "-" or " ".
    sign: str
    # Where it is, or would be, before and after the change.
    old_number: int
    new_number: int
    text: str

    def shown(self) -> str:
        return f"{'' if self.sign == '-' else self.new_number:>5} {self.sign}{self.text}"


class Hunk(NamedTuple):
    path: str
    # The definition that git found above it.
    heading: str
    lines: list[Line]

    def shown(self) -> str:
        return "\n".join([f"File: {self.path} {self.heading}".rstrip(), *map(Line.shown, self.lines), ""])

    def has_changes(self) -> bool:
        return any(line.sign != " " for line in self.lines)

    def as_edit(self) -> Edit:
        changed = [line.text for line in self.lines if line.sign != " "]
        return Edit(self.path, self.lines[0].old_number, self.lines[-1].old_number, changed)


def hunks_of(path: str, patch: str) -> list[Hunk]:
    """Read a patch as GitHub gives it: hunks, with no file header."""
    hunks: list[Hunk] = []
    old = new = 0
    for row in patch.removesuffix("\n").split("\n"):
        if header := _HUNK_HEADER.match(row):
            old, new = int(header[1]), int(header[2])
            heading = header[3].strip()[:LINE_CHARACTERS]
            hunks.append(Hunk(path, heading and f"(below: {heading})", []))
        elif hunks and (sign := row[:1]) in ("+", "-", " "):
            hunks[-1].lines.append(Line(sign, old, new, row[1:LINE_CHARACTERS].removesuffix("\r")))
            old += sign != "+"
            new += sign != "-"
    return [hunk for hunk in hunks if hunk.has_changes()]
