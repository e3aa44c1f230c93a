"""Moving many rows in few statements.

apsw gives up the GIL at every step, and must then queue behind the event loop to get it back.
So a statement per row, or a result row per item, costs far more than the work inside SQLite.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import apsw
import msgspec

Row = tuple[Any, ...]

_ROWS_PER_STATEMENT = 64


def execute_rows(db: apsw.Connection, sql: str, rows: Sequence[Row]) -> int:
    """Run a statement whose `{rows}` stands for a VALUES list. Gives the number of rows that it changed."""
    changed = 0
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        chunk = rows[start : start + _ROWS_PER_STATEMENT]
        db.execute(_with_values(sql, len(chunk), len(chunk[0])), list(chain.from_iterable(chunk)))
        changed += db.changes()
    return changed


@lru_cache(maxsize=1024)
def _with_values(sql: str, height: int, width: int) -> str:
    return sql.replace("{rows}", "VALUES " + ",".join([f"({','.join('?' * width)})"] * height))


def json_list(values: Iterable[object]) -> str:
    """A parameter for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(list(values)).decode()


def fetch_all(db: apsw.Connection, sql: str, parameters: Any = ()) -> list[Row]:
    """For a few rows, or off the busy paths."""
    return db.execute(sql, parameters).fetchall()


def fetch_json(db: apsw.Connection, sql: str, parameters: Any = ()) -> Any:
    """The result of a query that gathers its rows with `json_group_array`."""
    return msgspec.json.decode(db.execute(sql, parameters).get)
