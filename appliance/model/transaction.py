"""What a write is handed while its commit is open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import apsw
from msgspec import Struct


class Change(Struct, gc=False):
    """Something that the live stream tells once it has been committed."""

    type: str
    # Empty for what belongs to no workspace, which only instance admins see.
    workspace: str
    # Anything that msgspec encodes as JSON.
    data: object


@dataclass(slots=True)
class Transaction:
    """One group commit. A write may be rolled back and run again, so it must change nothing outside this."""

    db: apsw.Connection
    now: float
    steady: float
    changes: list[Change] = field(default_factory=list)
    # Called on the event loop, and only if the commit lands.
    after_commit: list[Callable[[], object]] = field(default_factory=list)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """If the block raises, all that it did is undone and the rest of the commit stands."""
        changes, callbacks = len(self.changes), len(self.after_commit)
        try:
            with self.db:
                yield
        except Exception:
            del self.changes[changes:], self.after_commit[callbacks:]
            raise
