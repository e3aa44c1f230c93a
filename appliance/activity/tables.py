"""How each kind of item lies in its table."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Generic, TypeVar

import apsw
import msgspec
from msgspec.structs import astuple

from appliance.model.activity import Issue, Item, Job, PullRequest, Review, Run, Step
from appliance.store.rows import execute_rows, fetch_json, json_list

Kind = TypeVar("Kind", bound=Item)

# A row's repository, then the fields that tell it from the others there.
Key = tuple[Any, ...]

_pack = msgspec.msgpack.Encoder().encode
_to_json = msgspec.json.Encoder().encode
# For `jobs AS item`. Only GitHub's jobs name their workflow; the others' runs do.
JOB_WORKFLOW = """coalesce(item.workflow, (
    SELECT workflow FROM runs WHERE id = item.run_id AND +repository = item.repository ORDER BY attempt
))"""
_SELECTED = {"labels": "json(labels)", "steps": "hex(steps)"}


class Table(Generic[Kind]):
    def __init__(self, name: str, kind: type[Kind], key: tuple[str, ...], time: str) -> None:
        self.name, self.kind, self.key = name, kind, key
        # Lists are in the order of this column, and retention goes by it.
        self.time = time
        # `source` and `resource` are the repository's.
        self.columns = columns = kind.__struct_fields__[2:]
        self.identify = attrgetter(*key)
        self._times = [place for place, column in enumerate(columns) if column.endswith("_at")]
        self._labels = columns.index("labels") if "labels" in columns else None
        self._has_steps = columns[-1] == "steps"
        special = _SELECTED | ({"workflow": JOB_WORKFLOW} if kind is Job else {})
        selected = (f"'{column}', {special.get(column, f'item.{column}')}" for column in columns)
        self._as_json = f"json_object('source', source, 'resource', resource, {', '.join(selected)})"
        changing = (f"{column} = excluded.{column}" for column in ("version", *columns) if column not in key)
        self._upsert = f"""INSERT INTO {name} (repository, version, {", ".join(columns)}) {{rows}}
            ON CONFLICT DO UPDATE SET {", ".join(changing)}"""
        matching = (f"item.{column} = value ->> {place}" for place, column in enumerate(("repository", *key)))
        self._versions = f"""SELECT
            json_group_array(iif(version IS NULL, NULL, json_array(item.rowid, version)))
            FROM json_each(?) LEFT JOIN {name} AS item ON {" AND ".join(matching)}"""

    def key_of(self, repository: int, item: Kind) -> Key:
        identity = self.identify(item)
        return (repository, *identity) if len(self.key) > 1 else (repository, identity)

    def row(self, item: Kind) -> list[Any]:
        row = list(astuple(item)[2:])
        for place in self._times:
            if row[place]:
                row[place] = int(row[place].timestamp())
        if self._labels:
            row[self._labels] = _to_json(row[self._labels]).decode()
        if self._has_steps:
            row[-1] = _pack(list(map(astuple, row[-1] or ())))
        return row

    def versions(self, db: apsw.Connection, keys: Iterable[Key]) -> list[tuple[int, str] | None]:
        """For each key, the row id and version that it has, if any."""
        found: list[tuple[int, str] | None] = fetch_json(db, self._versions, (json_list(keys),))
        return found

    def write(self, db: apsw.Connection, rows: Sequence[tuple[Any, ...]]) -> None:
        """Each row starts with its repository and version."""
        execute_rows(db, self._upsert, rows)

    def load(self, db: apsw.Connection, row_ids: Iterable[int]) -> list[Kind]:
        found = fetch_json(
            db,
            f"""SELECT json_group_array({self._as_json}) FROM json_each(?) AS wanted
            CROSS JOIN {self.name} AS item ON item.rowid = wanted.value
            CROSS JOIN repositories ON repositories.id = repository""",
            (json_list(row_ids),),
        )
        if self._has_steps:
            for job in found:
                job["steps"] = [Step(*step) for step in msgspec.msgpack.decode(bytes.fromhex(job["steps"]))]
        return [msgspec.convert(item, self.kind, strict=False) for item in found]


RUNS = Table("runs", Run, ("id", "attempt"), "started_at")
JOBS = Table("jobs", Job, ("run_id", "attempt", "id"), "created_at")
PULL_REQUESTS = Table("pull_requests", PullRequest, ("id",), "updated_at")
REVIEWS = Table("reviews", Review, ("id",), "submitted_at")
ISSUES = Table("issues", Issue, ("id",), "updated_at")

_ALL: list[Table[Any]] = [RUNS, JOBS, PULL_REQUESTS, REVIEWS, ISSUES]
TABLES = {table.kind.kind: table for table in _ALL}
