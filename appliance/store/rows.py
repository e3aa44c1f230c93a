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

_ROWS_PER_STATEMENT = 128


def execute_rows(db: apsw.Connection, sql: str, rows: Sequence[Row]) -> int:
    """Run a statement whose `{rows}` stands for a query of these. Gives the number of rows changed."""
    changed = 0
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        chunk = rows[start : start + _ROWS_PER_STATEMENT]
        # A statement for each height would overflow the cache of prepared ones, so pad to a power of two.
        height, width = 1 << (len(chunk) - 1).bit_length(), len(chunk[0])
        padding = [None] * (width * (height - len(chunk)))
        db.execute(_with_values(sql, height, width), [*chain.from_iterable(chunk), *padding, len(chunk)])
        changed += db.changes()
    return changed


@lru_cache(maxsize=1024)
def _with_values(sql: str, height: int, width: int) -> str:
    values = ",".join([f"({','.join('?' * width)})"] * height)
    # Without the plus, SQLite plans for the limit's value, and so prepares the statement anew each time.
    return sql.replace("{rows}", f"SELECT * FROM (VALUES {values}) LIMIT +?")


def json_list(values: Iterable[object]) -> str:
    """A parameter for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(list(values)).decode()


def fetch_all(db: apsw.Connection, sql: str, parameters: Any = ()) -> list[Row]:
    """For a few rows, or off the busy paths."""
    return db.execute(sql, parameters).fetchall()


def fetch_json(db: apsw.Connection, sql: str, parameters: Any = ()) -> Any:
    """The result of a query that gathers its rows with `json_group_array`."""
    return msgspec.json.decode(db.execute(sql, parameters).get)
