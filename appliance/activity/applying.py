"""The `activity` route: turning a batch of deliveries into state, in a few statements."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Literal

import apsw
from msgspec import Struct
from msgspec.structs import astuple, replace

from appliance.activity.repositories import record_repositories
from appliance.activity.tables import TABLES, Key, Table
from appliance.activity.versions import PARTS, Snapshot, combine, snapshot
from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.inbox.routing import Subject
from appliance.model.activity import Facts, Item, Job, Repository
from appliance.model.delivery import Delivery
from appliance.model.documents import Unreadable
from appliance.model.scope import Scope
from appliance.model.task import Claim, Outcome
from appliance.model.transaction import Change, Transaction
from appliance.providers.activity import READERS

ROUTE = "activity"

_SAMPLE_REPOSITORY = "hookstead/sample"
_DONE = Outcome("done")
_STALE = Outcome("done", "this, or something newer, was already known")


class Update(Struct, gc=False):
    """An item as an event left it. A stale or repeated event makes none."""

    item: Item
    repository: Repository
    # Those that follow the repository.
    workspaces: tuple[str, ...]
    recovered: Literal["gap", "history"] | None


class _Report(Struct, gc=False):
    """One delivery, read."""

    place: int
    delivery: Delivery
    facts: Facts
    snapshots: list[Snapshot]


def scopes(settings: Settings) -> list[Scope]:
    sources: dict[str, list[str]] = defaultdict(list)
    for name, source in settings.sources.items():
        sources[source.provider].append(name)
    return [
        Scope(tuple(sources[provider]), reader.events)
        for provider, reader in READERS.items()
        if provider in sources
    ]


def read_facts(delivery: Delivery) -> Facts:
    if delivery.provider not in READERS:
        raise Unreadable(f"{delivery.provider} says nothing of CI or pull requests")
    return READERS[delivery.provider].read(delivery)


class Activity:
    """Workspaces share the state: whichever applies a delivery first does so for all that follow it."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        # Each is called in the batch's transaction, after the tables are written.
        self.listeners: list[Callable[[Transaction, Sequence[Update]], None]] = []

    def apply(self, txn: Transaction, claims: Sequence[Claim]) -> list[Outcome]:
        outcomes, reports = [], []
        for place, claim in enumerate(claims):
            try:
                if claim.delivery is None:
                    raise Unreadable("its delivery is gone")
                if (resource := claim.delivery.resource) and resource.name == _SAMPLE_REPOSITORY:
                    outcomes.append(Outcome("ignored", "it is a sample from `hookstead send`"))
                    continue
                facts = read_facts(claim.delivery)
                reports.append(_Report(place, claim.delivery, facts, list(map(snapshot, facts.items))))
                outcomes.append(_STALE if facts.items else _DONE)
            except Unreadable as error:
                outcomes.append(Outcome("hopeless", str(error)))
        updates = []
        audience = self._inbox.routing.audience
        for report, repository, item in _record(txn.db, reports):
            outcomes[report.place] = _DONE
            workspaces = audience(Subject(repository.source, "", repository.resource, False)).workspaces
            updates.append(Update(item, repository, workspaces, report.delivery.recovered))
            shown = replace(item, steps=None) if type(item) is Job else item
            for workspace in workspaces:
                txn.changes.append(Change(item.kind, workspace, shown))
        if updates:
            for listener in self.listeners:
                listener(txn, updates)
        return outcomes


def _record(db: apsw.Connection, reports: list[_Report]) -> list[tuple[_Report, Repository, Item]]:
    """Write what is new, and give each change in the order of arrival."""
    repositories = record_repositories(db, [report.facts for report in reports])
    offered = []
    held: dict[str, dict[Key, Snapshot | None]] = defaultdict(dict)
    for report in reports:
        row_id, repository = repositories[report.delivery.source, report.facts.repository.key]
        for new in report.snapshots:
            item = new.item
            item.source, item.resource = repository.source, repository.resource
            key = TABLES[item.kind].key_of(row_id, item)
            held[item.kind][key] = None
            offered.append((report, repository, key, new))
    for kind, snapshots in held.items():
        _fill_in(db, TABLES[kind], snapshots)
    changes = []
    for report, repository, key, new in offered:
        snapshots = held[new.item.kind]
        before = snapshots[key]
        snapshots[key] = after = combine(before, new)
        # The versions of parts can move while every field stays.
        if after is new or (before and after is not before and astuple(after.item) != astuple(before.item)):
            changes.append((report, repository, after.item))
    for kind, snapshots in held.items():
        TABLES[kind].write(
            db, [(key[0], one.version, *one.row) for key, one in snapshots.items() if one and one.row]
        )
    return changes


def _fill_in(db: apsw.Connection, table: Table[Any], snapshots: dict[Key, Snapshot | None]) -> None:
    stored = {}
    for key, found in zip(snapshots, table.versions(db, snapshots), strict=True):
        if found:
            snapshots[key] = stored[found[0]] = Snapshot(found[1])
    if stored and table.kind.kind in PARTS:
        for one, item in zip(stored.values(), table.load(db, stored), strict=True):
            one.item = item
