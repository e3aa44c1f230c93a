"""A few read-only connections, each on its own thread."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import aiosqlite
import apsw

from appliance.model.errors import StoreUnavailable
from appliance.store.connection import open_reader
from appliance.store.writer import STORE_FAULTS

Result = TypeVar("Result")

POOL_SIZE = 4


class Readers:
    def __init__(self, pool: list[aiosqlite.Connection]) -> None:
        self._pool = pool
        # Last in, first out: a light load keeps using the one warm cache.
        self._idle: asyncio.LifoQueue[aiosqlite.Connection] = asyncio.LifoQueue()
        for reader in pool:
            self._idle.put_nowait(reader)

    @classmethod
    async def open(cls, path: Path) -> "Readers":
        connect = cast(Any, partial(open_reader, path))
        return cls([await aiosqlite.Connection(connect, 64) for _ in range(POOL_SIZE)])

    async def run(self, query: Callable[[apsw.Connection], Result]) -> Result:
        reader = await self._idle.get()
        try:
            # aiosqlite has no public way to run a function, and several queries must share a snapshot.
            result: Result = await cast(Any, reader)._execute(_in_snapshot, reader._conn, query)
            return result
        except asyncio.CancelledError:
            await reader.interrupt()
            raise
        except STORE_FAULTS as error:
            raise StoreUnavailable(f"cannot read the database: {error}") from None
        finally:
            self._idle.put_nowait(reader)

    async def close(self) -> None:
        for reader in self._pool:
            await reader.close()


def _in_snapshot(db: apsw.Connection, query: Callable[[apsw.Connection], Result]) -> Result:
    with db:
        result = query(db)
    return result  # noqa: RET504 (to a type checker, `with` might swallow an error)
