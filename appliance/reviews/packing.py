"""Choosing what the model reads, and sharing it out among calls."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from appliance.codeindex.chunks import is_prose
from appliance.codeindex.skipping import looks_generated, skipped_for_path
from appliance.providers.github.pulls import ChangedFile
from appliance.reviews.diff import Hunk, Line, hunks_of
from appliance.reviews.views import LeftOut

# Low for code, which mostly takes 3 to 4, since a prompt that is too long fails or is silently cut.
BYTES_PER_TOKEN = 3

Batch = list[Hunk]


class Plan(NamedTuple):
    batches: list[Batch]
    left_out: list[LeftOut]


def tokens_in(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + 1


def cut_to(text: str, tokens: int) -> str:
    if tokens_in(text) <= tokens:
        return text
    return text.encode()[: tokens * BYTES_PER_TOKEN - 6].decode(errors="ignore") + " […]"


def hunk_tokens(hunk: Hunk) -> int:
    return tokens_in(hunk._replace(lines=[]).shown()) + sum(map(_line_tokens, hunk.lines))


def plan(
    files: Sequence[ChangedFile], ignore: Sequence[str] | None, room_tokens: int, most_calls: int
) -> Plan:
    """When not all fits, code goes before prose and small changes before large."""
    batches: list[Batch] = []
    left_out, used = [], room_tokens
    for file in sorted(
        files, key=lambda file: (is_prose(file.filename), len(file.patch or "") > room_tokens)
    ):
        hunks = hunks_of(file.filename, file.patch or "")
        if reason := _why_skipped(file, hunks, ignore):
            left_out.append(LeftOut(file.filename, reason))
            continue
        fits: Counter[bool] = Counter()
        for piece in (piece for hunk in hunks for piece in _pieces(hunk, room_tokens)):
            tokens = hunk_tokens(piece)
            if used + tokens > room_tokens >= tokens and len(batches) < most_calls:
                batches.append([])
                used = 0
            fits[used + tokens <= room_tokens] += 1
            if used + tokens <= room_tokens:
                batches[-1].append(piece)
                used += tokens
        if fits[False]:
            left_out.append(LeftOut(file.filename, "partly: no room" if fits[True] else "no room"))
    return Plan(batches, left_out)


def _why_skipped(file: ChangedFile, hunks: list[Hunk], ignore: Sequence[str] | None) -> str | None:
    if reason := skipped_for_path(file.filename, ignore):
        return reason
    if file.status == "removed":
        return "deleted"
    if not hunks:
        return (
            "only renamed" if file.status == "renamed" and not file.changes else "binary, empty or too large"
        )
    if hunks[0].lines[0].new_number <= 1:
        start = [row[1:] for row in (file.patch or "").split("\n", 40)[1:40] if not row.startswith("-")]
        return "generated" if looks_generated("\n".join(start)) else None
    return None


def _line_tokens(line: Line) -> int:
    # Many models take a token for each digit of its number.
    return tokens_in(line.shown()) + 2


def _pieces(hunk: Hunk, room_tokens: int) -> Iterator[Hunk]:
    piece = hunk._replace(lines=[])
    used = empty = hunk_tokens(piece)
    for line in hunk.lines:
        tokens = _line_tokens(line)
        if used + tokens > room_tokens:
            if piece.has_changes():
                yield piece
            piece, used = hunk._replace(lines=[]), empty
        piece.lines.append(line)
        used += tokens
    if piece.has_changes():
        yield piece
