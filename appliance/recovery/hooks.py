"""The hooks whose delivery logs we read."""

from collections.abc import Sequence
from typing import NamedTuple

import apsw

from appliance.config.settings import Settings
from appliance.model.clock import optional_moment
from appliance.model.transaction import Transaction
from appliance.providers.client import ApiClient, ApiRefused
from appliance.providers.github.api import GitHubApi
from appliance.providers.github.api_log import GitHubLog
from appliance.providers.gitlab.api_log import GitLabLog
from appliance.providers.hook_log import HookLog
from appliance.providers.stripe.api_log import StripeLog
from appliance.recovery.views import HookKind, HookStatus
from appliance.store.rows import execute_rows, fetch_all
from appliance.store.store import Store

WITH_LOGS = ("github", "gitlab", "stripe")


class HeardHook(NamedTuple):
    source: str
    kind: HookKind
    key: str = ""
    owner: str = ""


class Hook(NamedTuple):
    id: int
    source: str
    kind: HookKind
    key: str
    owner: str
    heard_at: float
    checked_at: float | None
    error: str | None
    disabled: str | None

    @property
    def name(self) -> str:
        named = {"app": "the App's hook", "account": "the endpoint", "project": f"the hook of {self.owner}"}
        return named.get(self.kind, f"hook {self.key} of {self.owner}")


def logged_sources(settings: Settings) -> list[str]:
    return [
        name for name, one in settings.sources.items() if one.has_credential and one.provider in WITH_LOGS
    ]


def note_hooks(txn: Transaction, hooks: Sequence[HeardHook]) -> None:
    execute_rows(
        txn.db,
        """INSERT INTO hooks (source, kind, key, owner, heard_at) {rows}
        ON CONFLICT DO UPDATE SET owner = excluded.owner, heard_at = excluded.heard_at""",
        [(*hook, txn.now) for hook in hooks],
    )


def hooks_of(db: apsw.Connection, source: str) -> list[Hook]:
    return [Hook(*row) for row in fetch_all(db, "SELECT * FROM hooks WHERE source = ?", (source,))]


def record_check(txn: Transaction, hook: Hook, began_at: float, disabled: str | None) -> None:
    sql = "UPDATE hooks SET checked_at = ?, error = NULL, disabled = ? WHERE id = ?"
    txn.db.execute(sql, (began_at, disabled, hook.id))


def record_error(txn: Transaction, hook: Hook, error: str) -> None:
    txn.db.execute("UPDATE hooks SET error = ? WHERE id = ?", (error, hook.id))


def forget_hook(txn: Transaction, hook: Hook) -> None:
    txn.db.execute("DELETE FROM hooks WHERE id = ?", (hook.id,))


async def list_hooks(store: Store, settings: Settings) -> list[HookStatus]:
    return [
        HookStatus(name, hook.kind, hook.name, optional_moment(hook.checked_at), hook.error, hook.disabled)
        for name in logged_sources(settings)
        for hook in await store.read(hooks_of, name)
    ]


async def open_log(api: GitHubApi | ApiClient, hook: Hook, settings: Settings) -> HookLog:
    if isinstance(api, ApiClient):
        urls = [settings.server.hook_url(hook.source)]
        if own_path := settings.sources[hook.source].path:
            urls.append(urls[0].removesuffix(f"/hooks/{hook.source}") + own_path)
        return (
            GitLabLog(api, hook.key, urls)
            if hook.kind == "project"
            else StripeLog(api, urls, hook.checked_at)
        )
    if hook.kind == "app":
        if api.as_app is None:
            raise ApiRefused("only the App can read its log; give the source app_id and private_key", 404)
        return GitHubLog(api.as_app, "/app/hook")
    if hook.kind == "organization":
        client = api.as_user or await api.for_organization(hook.owner)
        return GitHubLog(client, f"/orgs/{hook.owner}/hooks/{hook.key}")
    client = api.as_user or await api.for_repository(hook.owner)
    return GitHubLog(client, f"/repos/{hook.owner}/hooks/{hook.key}")
