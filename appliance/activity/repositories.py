"""The repositories that events have named."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import apsw
import msgspec

from appliance.model.activity import Facts, Repository
from appliance.model.scope import Sight
from appliance.store.filters import Where
from appliance.store.rows import Row, execute_rows, fetch_json, json_list

# After the three columns that rank an account, the rest break ties. A deletion is final.
_ORDER = "deleted, changed_at, announced, seen_at, resource, url, default_branch, topics, archived"
_THEIRS = ", ".join(f"excluded.{column}" for column in _ORDER.split(", "))
_UPSERT = f"""INSERT INTO repositories (source, key, {_ORDER}) {{rows}}
    ON CONFLICT DO UPDATE SET ({_ORDER}) = ({_THEIRS}) WHERE ({_THEIRS}) > ({_ORDER})"""
_AS_JSON = """json_array(repositories.id, json_object(
    'source', source, 'key', repositories.key, 'resource', resource, 'url', nullif(url, ''),
    'default_branch', nullif(default_branch, ''), 'topics', json(topics), 'archived', archived,
    'deleted', deleted
))"""
_NUMBERED = msgspec.json.Decoder(list[tuple[int, Repository]], strict=False)

Known = dict[tuple[str, str], tuple[int, Repository]]


def record_repositories(db: apsw.Connection, all_facts: Sequence[Facts]) -> Known:
    """Take in what these events say of their repositories, and give those as they now stand."""
    best: dict[tuple[str, str], Row] = {}
    for facts in all_facts:
        said = facts.repository
        row = (
            said.source, said.key, said.deleted, _seconds(facts.repository_changed_at),
            facts.is_about_repository, _seconds(facts.happened_at), said.resource, said.url or "",
            said.default_branch or "", json_list(said.topics) if said.topics else "[]", said.archived,
        )  # fmt: skip
        if row > best.get(key := row[:2], ()):
            best[key] = row
    execute_rows(db, _UPSERT, list(best.values()))
    return find_repositories(db, best)


def _seconds(time: datetime | None) -> int:
    return int(time.timestamp()) if time else 0


def find_repositories(db: apsw.Connection, keys: Iterable[tuple[str, str]]) -> Known:
    """By source and key, each with its row id."""
    sql = f"""SELECT json_group_array({_AS_JSON}) FROM json_each(?)
        CROSS JOIN repositories ON source = value ->> 0 AND repositories.key = value ->> 1"""
    found = _NUMBERED.decode(db.execute(sql, (json_list(keys),)).get)
    return {(one[1].source, one[1].key): one for one in found}


def visible_repositories(
    db: apsw.Connection, sight: Sight, source: str | None, resource: str | None
) -> dict[int, tuple[str, str]]:
    """The source and name of each that the caller sees and asks for, by row id. `resource` is a glob."""
    where = Where().covered_by(sight).given("source = ?", source)
    where.globs("resource", None if resource is None else [resource])
    sql = f"SELECT json_group_array(json_array(id, source, resource)) FROM repositories WHERE {where}"
    return {row_id: (source, name) for row_id, source, name in fetch_json(db, sql, where.values)}
