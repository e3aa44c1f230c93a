"""How far each kind of thing in each resource has been reconciled."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import apsw
import msgspec
from msgspec import Struct

from appliance.config.settings import Settings
from appliance.model.clock import optional_moment
from appliance.model.errors import UserError
from appliance.model.paging import Page, PageQuery, is_id
from appliance.model.scope import Sight, matches
from appliance.model.transaction import Transaction
from appliance.providers.feeds import Place, Window
from appliance.recovery.resources import Known, followed_resources
from appliance.recovery.skipped import skips_by_resource
from appliance.recovery.views import ResourceSync
from appliance.store.rows import execute_rows, fetch_json, json_list
from appliance.store.store import Store

KINDS = {
    "github": ("runs", "pull_requests", "issues"),
    "gitlab": ("runs", "pull_requests", "issues"),
    "slack": ("messages",),
    "outline": ("documents",),
}


class Pass(Struct):
    """One walk through a feed."""

    window: Window
    began_at: float
    # What changed before this is marked as history.
    history_until: float = 0
    place: Place = {}
    etag: str | None = None


class Progress(Struct):
    kind: str
    is_import: bool = False
    # When the last complete pass began, and the last one that also looked at older things.
    synced_at: float | None = None
    deeply_synced_at: float | None = None
    etag: str | None = None
    unfinished: Pass | None = None
    examined: int = 0
    recovered: int = 0
    error: str | None = None
    resumes_at: float | None = None
    # The key of the last thing that could not be looked into, once for each try.
    stumbled_on: list[str] = []

    def complete(self, walk: Pass) -> None:
        self.unfinished = None
        if not self.is_import:
            self.synced_at, self.etag = walk.began_at, walk.etag
        if walk.window.is_deep:
            self.deeply_synced_at = walk.began_at


class SyncQuery(PageQuery, kw_only=True):
    source: str | None = None
    resource: str | None = None


def progress_by_resource(
    db: apsw.Connection, source: str, key: str | None = None
) -> dict[str, list[Progress]]:
    sql = """SELECT json_group_array(json_array(key, json(progress))) FROM syncs
        WHERE source = ? AND key BETWEEN coalesce(?2, '') AND coalesce(?2, '~')"""
    found = defaultdict(list)
    rows = msgspec.json.decode(db.execute(sql, (source, key)).get, type=list[tuple[str, Progress]])
    for resource_key, progress in rows:
        found[resource_key].append(progress)
    return found


def save_progress(txn: Transaction, known: Known, progress: Progress) -> bool:
    """False if the resource was forgotten meanwhile, or a newer import has taken this one's place."""
    txn.db.execute(
        """INSERT INTO syncs SELECT source, key, :kind, :is_import, :progress
        FROM known_resources WHERE source = :source AND key = :key
        ON CONFLICT DO UPDATE SET progress = :progress
        WHERE NOT is_import OR progress ->> 'synced_at' IS :progress ->> 'synced_at'""",
        {
            "source": known.source, "key": known.key, "kind": progress.kind, "is_import": progress.is_import,
            "progress": msgspec.json.encode(progress).decode(),
        },
    )  # fmt: skip
    return bool(txn.db.changes())


def plan_import(txn: Transaction, known: Known, provider: str, walk: Pass) -> None:
    """It takes the place of an earlier import, which `save_progress` tells from it by `synced_at`."""
    txn.db.execute("DELETE FROM syncs WHERE source = ? AND key = ? AND is_import", (known.source, known.key))
    for kind in KINDS[provider]:
        save_progress(txn, known, Progress(kind, is_import=True, synced_at=walk.began_at, unfinished=walk))


def has_unfinished(db: apsw.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM syncs WHERE progress ->> 'unfinished' NOT NULL LIMIT 1").get)


def mark_examined(txn: Transaction, keys: Iterable[tuple[str, str]]) -> None:
    """By source and key."""
    execute_rows(txn.db, "INSERT OR REPLACE INTO examined {rows}", [(*key, txn.now) for key in keys])


def examined_among(db: apsw.Connection, source: str, keys: Sequence[str], since: float) -> set[str]:
    sql = """SELECT json_group_array(key) FROM examined
        WHERE key IN (SELECT value FROM json_each(?)) AND source = ? AND examined_at >= ?"""
    return set(fetch_json(db, sql, (json_list(keys), source, since)))


def held_states(db: apsw.Connection, known: Known, kind: str, ids: Sequence[str]) -> dict[str, str]:
    """Of issues or pull requests, as `activity` has them."""
    if not ids:
        return {}
    sql = f"""SELECT json_group_object(id, state) FROM {kind}
        WHERE id IN (SELECT value FROM json_each(?))
            AND +repository = (SELECT id FROM repositories WHERE source = ? AND key = ?)"""
    return dict(fetch_json(db, sql, (json_list(ids), known.source, known.key)))


def reconciled_sources(settings: Settings) -> list[str]:
    return [name for name, one in settings.sources.items() if one.has_credential and one.provider in KINDS]


def resource_syncs(db: apsw.Connection, settings: Settings, source: str) -> list[ResourceSync]:
    kinds = KINDS[settings.sources[source].provider]
    by_resource, skips = progress_by_resource(db, source), skips_by_resource(db, source)
    found = []
    for known in followed_resources(db, settings, source):
        passes = by_resource[known.key]
        times = [one.synced_at for one in passes if one.synced_at and not one.is_import]
        errors = [known.error, *(one.error and f"{one.kind}: {one.error}" for one in passes)]
        found.append(
            ResourceSync(
                source=source,
                resource=known.resource,
                synced_at=optional_moment(min(times) if len(times) == len(kinds) else None),
                pending=sorted({one.kind for one in passes if one.unfinished}),
                examined=sum(one.examined for one in passes),
                recovered=sum(one.recovered for one in passes),
                error=next(filter(None, errors), skips.get(known.key)),
                resumes_at=optional_moment(
                    max((one.resumes_at for one in passes if one.resumes_at), default=None)
                ),
            )
        )
    return sorted(found, key=lambda one: one.resource.lower())


async def list_syncs(store: Store, settings: Settings, sight: Sight, query: SyncQuery) -> Page[ResourceSync]:
    if query.cursor is not None and not is_id(query.cursor):
        raise UserError("cursor: pass the `next` of the page before")
    found = [
        one
        for source in reconciled_sources(settings)
        if query.source in (None, source)
        for one in await store.read(resource_syncs, settings, source)
        if sight.covers(source, one.resource) and matches(query.resource and [query.resource], one.resource)
    ]
    start = int(query.cursor or 0)
    end = start + query.limit
    return Page(found[start:end], str(end) if end < len(found) else None)
