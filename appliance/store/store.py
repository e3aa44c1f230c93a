"""The database as the rest of the program uses it."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import apsw

from appliance.model.clock import Clock
from appliance.model.errors import UserError
from appliance.model.transaction import Transaction
from appliance.store.connection import open_writer
from appliance.store.migrate import migrate
from appliance.store.readers import Readers
from appliance.store.writer import Writer

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

WRITE_TIMEOUT_SECONDS = 10


class Store:
    def __init__(self, path: Path, writer: Writer, readers: Readers) -> None:
        self.path = path
        self.writer = writer
        self._readers = readers

    @classmethod
    async def open(cls, path: Path, clock: Clock) -> "Store":
        db = await asyncio.to_thread(_open_migrated, path)
        return cls(path, Writer(db, clock), await Readers.open(path))

    async def read(
        self,
        query: Callable[Concatenate[apsw.Connection, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Run a function on one snapshot, off the event loop. Keep it short: it holds the log open."""
        return await self._readers.run(lambda db: query(db, *args, **kwargs))

    async def write(
        self,
        change: Callable[Concatenate[Transaction, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Run a function in the next commit. Keep it to milliseconds: senders wait for the same commit."""
        return await self.write_within(WRITE_TIMEOUT_SECONDS, lambda txn: change(txn, *args, **kwargs))

    async def write_within(self, seconds: float | None, change: Callable[[Transaction], Result]) -> Result:
        """With no time limit the answer is never "unknown": either it committed, or it raises and did not."""
        result: Result = await self.writer.submit(_call_each, change, seconds)
        return result

    def file_sizes(self) -> tuple[int, int]:
        """The bytes of the database and of its log."""
        log = Path(f"{self.path}-wal")
        return self.path.stat().st_size, log.stat().st_size if log.exists() else 0

    async def close(self) -> None:
        await self._readers.close()
        await self.writer.close()


def _call_each(txn: Transaction, changes: list[Callable[[Transaction], Any]]) -> list[Any]:
    return [change(txn) for change in changes]


def _open_migrated(path: Path) -> apsw.Connection:
    try:
        db = open_writer(path)
        migrate(db)
    except (apsw.Error, OSError) as error:
        raise UserError(f"cannot open {path}: {error}") from None
    return db
