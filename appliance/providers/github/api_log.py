"""The delivery log of a GitHub App, or of a repository's or organization's hook."""

from datetime import datetime

from msgspec import Struct

from appliance.providers.base import dotted
from appliance.providers.client import WHOLE_PAGES, ApiClient
from appliance.providers.fields import Fields
from appliance.providers.hook_log import HookLog, LogEntry, LogPages


class _Row(Struct, gc=False):
    id: int
    guid: str
    delivered_at: datetime
    event: str = ""
    action: str | None = None
    redelivery: bool = False
    status_code: int | None = None
    repository_id: int | None = None


class GitHubLog(HookLog):
    def __init__(self, client: ApiClient, hook_path: str) -> None:
        self._client = client
        self._path = f"{hook_path}/deliveries"

    async def pages(self, since: float, with_successes: bool) -> LogPages:
        # Filtering on failure would hide the later success of the same event.
        async for page in self._client.pages(self._path, WHOLE_PAGES):
            yield [
                LogEntry(
                    attempt_id=str(row.id),
                    provider_id=row.guid,
                    at=row.delivered_at.timestamp(),
                    status=row.status_code or 0,
                    event=dotted(row.event, row.action),
                    is_redelivery=row.redelivery,
                    resource_key=None if row.repository_id is None else str(row.repository_id),
                )
                for row in page.read(list[_Row])
                if row.event != "ping"
            ]

    async def resend(self, attempt_id: str) -> None:
        await self._client.request("POST", f"{self._path}/{attempt_id}/attempts")

    async def ref_of(self, push: LogEntry) -> str | None:
        reply = await self._client.request("GET", f"{self._path}/{push.attempt_id}")
        return Fields(reply.body).text("request.payload.ref")
