"""What the API and the console are told about the index."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct


class CodeQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    q: Annotated[str, Meta(max_length=1000)]
    # Globs.
    resource: str | None = None
    path: str | None = None
    workspace: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20
    cursor: str | None = None


class CodeHit(Struct):
    source: str
    resource: str
    commit: str
    path: str
    start_line: int
    end_line: int
    # The line that shares most with the query.
    best_line: int
    # What the lines define, as in "Inbox.accept".
    symbols: list[str]
    text: str
    # The lines on GitHub.
    url: str


class CodeHits(Struct):
    items: list[CodeHit]
    next: str | None = None
    # Why there may be fewer or worse hits than there could be.
    note: str | None = None


class IndexedRepository(Struct):
    source: str
    resource: str
    commit: str | None
    indexed_at: datetime
    files: int
    # How many files were left out, by reason.
    skipped: dict[str, int]
    chunks: int
    vectors: int
