"""What a workspace held. Leaving the settings deletes nothing, since that may be a slip of the pen."""

import copy

import apsw
import msgspec

from appliance.config.sections.workspaces import Workspace
from appliance.config.settings import DEFAULT_WORKSPACE, Settings
from appliance.config.suggest import unknown
from appliance.erasure.removal import Doomed
from appliance.model.errors import Conflict, NotFound
from appliance.model.scope import Sight
from appliance.model.task import NO_WORKSPACE
from appliance.model.transaction import Transaction
from appliance.store.filters import Where
from appliance.store.rows import execute_rows, fetch_json
from appliance.store.store import Store
from appliance.store.windows import windows_up


def remember_scopes(txn: Transaction, workspaces: dict[str, Workspace]) -> None:
    execute_rows(
        txn.db,
        """INSERT INTO workspace_scopes {rows}
        ON CONFLICT DO UPDATE SET scope = excluded.scope WHERE scope != excluded.scope""",
        [(name, msgspec.json.encode(workspace).decode()) for name, workspace in workspaces.items()],
    )


def former_workspaces(db: apsw.Connection, settings: Settings) -> dict[str, Workspace]:
    """Those that have left the settings and not been erased, each as it last was."""
    with_tasks = "SELECT workspace FROM task_counts WHERE tasks > 0 AND workspace != ?"
    found = {name: Workspace(sources=()) for (name,) in db.execute(with_tasks, (NO_WORKSPACE,))}
    for name, scope in db.execute("SELECT name, scope FROM workspace_scopes"):
        found[name] = msgspec.json.decode(scope, type=Workspace)
    return {name: workspace for name, workspace in found.items() if name not in settings.workspaces}


def followed_in(settings: Settings) -> Where:
    return Where().covered_by(Sight({name: one.scope() for name, one in settings.workspaces.items()}))


class FormerWorkspace:
    def __init__(self, name: str, settings: Settings, former: dict[str, Workspace]) -> None:
        if name in settings.workspaces:
            raise Conflict(f"workspace {name} is still in the settings; remove it, with its routes, first")
        if name not in former:
            raise NotFound(unknown("removed workspace", name, former))
        self.name = name
        self._followed = former[name].scope()
        # Another that was removed may yet come back. `default` went only because others were declared.
        others = {other: one for other, one in former.items() if other not in (name, DEFAULT_WORKSPACE)}
        self.without_it = copy.copy(settings)
        self.without_it.workspaces = settings.workspaces | others

    async def deliveries(self, store: Store) -> Doomed:
        """Those that it alone held."""
        tasks = "SELECT 1 FROM tasks WHERE delivery_id = deliveries.id AND workspace"
        followed_by_others = followed_in(self.without_it)
        where = Where().any_of(
            [Where().within(self._followed), Where().add(f"EXISTS ({tasks} = ?)", self.name)]
        )
        where.add(f"NOT ({followed_by_others})", *followed_by_others.values)
        where.add(f"NOT EXISTS ({tasks} NOT IN (?, ?))", self.name, NO_WORKSPACE)
        return await _pairs(store, "deliveries", "size", where)

    async def tasks(self, store: Store, other_than_of: Doomed) -> list[int]:
        found = await _pairs(store, "tasks", "delivery_id", Where().add("+workspace = ?", self.name))
        return [task_id for task_id, delivery_id in found.items() if delivery_id not in other_than_of]

    def forget(self, txn: Transaction) -> None:
        txn.db.execute(
            """DELETE FROM workspace_scopes WHERE name = :name;
            DELETE FROM task_counts WHERE workspace = :name AND tasks = 0""",
            {"name": self.name},
        )


async def _pairs(store: Store, table: str, column: str, where: Where) -> dict[int, int]:
    """One column of the matching rows, by their ids."""
    sql = (
        f"SELECT json_group_array(json_array(id, {column})) FROM {table} WHERE id BETWEEN ? AND ? AND {where}"
    )
    found: dict[int, int] = {}
    async for window in windows_up(store, table):
        found.update(await store.read(fetch_json, sql, (*window, *where.values)))
    return found
