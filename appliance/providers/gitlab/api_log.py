"""The event log of a GitLab project's hook."""

from datetime import datetime

from msgspec import Raw, Struct

from appliance.providers.client import ApiClient
from appliance.providers.fields import Fields
from appliance.providers.hook_log import HookLog, LogEntry, LogPages, pointing_here

# This list allows no more.
PAGE_ITEMS = 20


class _Hook(Struct):
    id: int
    url: str
    alert_status: str | None = None
    disabled_until: str | None = None


class _Row(Struct, gc=False):
    id: int
    trigger: str = ""
    request_headers: dict[str, object] | None = None
    request_data: Raw = Raw(b"{}")
    # A code, or "internal error" if there was no answer.
    response_status: str | int | None = None
    created_at: datetime | None = None

    def key(self) -> str | None:
        headers = {name.lower(): value for name, value in (self.request_headers or {}).items()}
        key = headers.get("webhook-id") or headers.get("idempotency-key")
        return key if isinstance(key, str) else None


class GitLabLog(HookLog):
    # Five a minute.
    spacing_seconds = 12.5

    def __init__(self, client: ApiClient, project_id: str, our_urls: list[str]) -> None:
        self._client = client
        self._project_id = project_id
        self._path = f"/projects/{project_id}/hooks"
        self._our_urls = our_urls

    async def pages(self, since: float, with_successes: bool) -> LogPages:
        # GitLab's requests do not say which hook they are from.
        hook = pointing_here(await self._client.all(self._path, list[_Hook]), self._our_urls)
        if hook.alert_status == "disabled":
            self.disabled = "GitLab has disabled it after failures; send a test event from its settings"
        elif hook.alert_status == "temporarily_disabled":
            self.disabled = f"GitLab has disabled it until {hook.disabled_until} after failures"
        async for page in self._client.pages(f"{self._path}/{hook.id}/events", {"per_page": PAGE_ITEMS}):
            yield [self._entry(hook, row, key) for row in page.read(list[_Row]) if (key := row.key())]

    def _entry(self, hook: _Hook, row: _Row, key: str) -> LogEntry:
        data, status = Fields(bytes(row.request_data)), str(row.response_status)
        return LogEntry(
            attempt_id=f"{hook.id}/events/{row.id}",
            provider_id=key,
            at=row.created_at.timestamp() if row.created_at else None,
            status=int(status) if status.isdecimal() else 0,
            event=data.text("object_kind", "event_name") or row.trigger.removesuffix("_hooks"),
            resource_key=self._project_id,
            ref=data.text("ref"),
        )

    async def resend(self, attempt_id: str) -> None:
        await self._client.request("POST", f"{self._path}/{attempt_id}/resend")
