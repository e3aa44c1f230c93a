"""Blotting a person's logins and addresses out of text that is not theirs, and so stays."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from appliance.inbox.retention import in_batches
from appliance.model.transaction import Transaction
from appliance.store.filters import Where
from appliance.store.rows import execute_rows, fetch_json
from appliance.store.store import Store
from appliance.store.windows import windows_up

BLOT = "[erased]"

_TEXT = (
    ("attempts", "output"), ("attempts", "reason"), ("tasks", "reason"), ("runs", "title"),
    ("pull_requests", "title"), ("issues", "title"), ("review_runs", "title"),
)  # fmt: skip
_JSON = (("alerts", "message"), ("review_runs", "result"), ("review_runs", "answers"))


async def redact(store: Store, names: Sequence[str]) -> int:
    """Gives the number of texts that changed."""
    if not names:
        return 0
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    in_text = partial(re.compile(rf"(?<![\w-])(?:{choices})(?![\w-])", re.IGNORECASE).sub, BLOT)

    def in_json(text: str) -> str:
        value = msgspec.json.decode(text)
        changed = _in_prose_of(value, in_text)
        return text if changed == value else msgspec.json.encode(changed).decode()

    await store.write(_forget_branches, names)
    places = [(*place, in_text) for place in _TEXT] + [(*place, in_json) for place in _JSON]
    return sum([await _redact_column(store, names, *place) for place in places])


def _forget_branches(txn: Transaction, names: Sequence[str]) -> None:
    """A branch is often named after its maker. These tables only note its last push or failure."""
    for table, column, prefix in (("newest_pushes", "ref", "refs/heads/"), ("ci_failures", "branch", "")):
        theirs = Where().globs(column, [f"{prefix}{name}{joint}*" for name in names for joint in "/-"])
        txn.db.execute(f"DELETE FROM {table} WHERE {theirs}", theirs.values)


def _in_prose_of(value: object, change: Callable[[str], str]) -> object:
    """A single word is left alone: it may be a state or a kind that happens to be someone's login."""
    match value:
        case str() if " " in value or "@" in value:
            return change(value)
        case list():
            return [_in_prose_of(item, change) for item in value]
        case dict():
            return {key: _in_prose_of(item, change) for key, item in value.items()}
    return value


async def _redact_column(
    store: Store, names: Sequence[str], table: str, column: str, change: Callable[[str], str]
) -> int:
    def rewrite(txn: Transaction, ids: list[int]) -> int:
        chosen = Where().one_of("rowid", ids).add(f"{column} NOT NULL")
        sql = f"SELECT json_group_array(json_array(rowid, {column})) FROM {table} WHERE {chosen}"
        texts = fetch_json(txn.db, sql, chosen.values)
        rows = [(row_id, new) for row_id, text in texts if (new := change(text)) != text]
        update = f"UPDATE {table} SET {column} = column2 FROM ({{rows}}) WHERE {table}.rowid = column1"
        return execute_rows(txn.db, update, rows)

    likely = (
        Where()
        .add(f"{column} NOT NULL")
        .any_of(Where().add(f"instr(lower({column}), ?)", one) for one in names)
    )
    # Searching text is slower than deleting it, so its size counts for more.
    find = f"""SELECT json_group_array(json_array(rowid, 64 * length({column}))) FROM {table}
        WHERE rowid BETWEEN ? AND ? AND {likely}"""
    count = 0
    async for window in windows_up(store, table):
        for ids in in_batches(await store.read(fetch_json, find, (*window, *likely.values))):
            count += await store.write(rewrite, ids)
    return count
