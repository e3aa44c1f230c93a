"""Pull routes: claiming tasks, and saying what became of them."""

from dataclasses import dataclass

from aiohttp import web
from msgspec import Struct

from appliance.access.caller import Caller
from appliance.access.gate import Gate
from appliance.api.endpoints import Endpoints
from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.inbox.inbox import Inbox
from appliance.inbox.task_list import show_task
from appliance.metrics import Metrics
from appliance.model.clock import moment
from appliance.model.errors import Conflict, Forbidden, NotFound
from appliance.model.paging import parse_id
from appliance.model.pulling import Ack, Held, Nack, Pulled, PulledTask, Wanted
from appliance.model.scope import EVERYTHING
from appliance.model.task import Outcome
from appliance.model.text import one_line
from appliance.routes.command import KEPT_BYTES
from appliance.routes.outgoing import joined
from appliance.routes.pull import Lease, PullRoute
from appliance.routes.table import RouteTable

endpoints = Endpoints()

DEFAULT_LIMIT = 10


class Recorded(Struct):
    id: str


class Renewed(Struct):
    id: str
    lease_seconds: float


@dataclass(frozen=True)
class Leases:
    table: RouteTable
    inbox: Inbox
    metrics: Metrics

    async def held(self, caller: Caller, id: str, held: Held) -> tuple[PullRoute, Lease]:
        """The caller's lease on a task, or an error that says why it has none."""
        task_id = parse_id("task", id)
        for name, pull in self.table.pull_routes.items():
            lease = pull.leases.get(task_id)
            if lease and _may_pull(caller, name) and lease.is_held_by(caller.name, held.lease):
                return pull, lease
        task = await show_task(self.inbox, EVERYTHING, id)
        _require_route(caller, task.route)
        self.metrics.fenced.labels("lease_lost").inc()
        raise Conflict(f"task {id} is {task.state}, and you do not hold its lease")


@endpoints.post("/routes/{name}/claim", needs="pull")
async def claim(
    table: RouteTable,
    gate: Gate,
    settings: Settings,
    caller: Caller,
    request: web.Request,
    name: str,
    query: Wanted,
    body: Wanted,
) -> Pulled:
    """Lease up to `limit` tasks of a pull route, waiting up to `wait` seconds for the first.

    A lane has one task out at a time, so the items may be worked on in any order, or all at once.
    `limit` and `wait` may be in the body or the query.
    """
    _require_route(caller, name)
    if name not in settings.routes:
        raise NotFound(unknown("route", name, [one for one in settings.routes if _may_pull(caller, one)]))
    if not settings.routes[name].pull:
        raise Conflict(f"route {name} is not a pull route; its destination would be `pull = true`")
    leases = await table.pull_routes[name].claim(
        caller.name,
        body.limit or query.limit or DEFAULT_LIMIT,
        body.wait or query.wait,
        lambda: request.transport is not None,
    )
    # The token may have been revoked during the wait. Its leases then run out.
    _require_route(await gate.caller_of(request), name)
    return Pulled([_as_item(lease) for lease in leases])


@endpoints.post("/tasks/{id}/ack", needs="pull")
async def ack(leases: Leases, caller: Caller, id: str, body: Ack) -> Recorded:
    """Finish a claimed task. The answer comes once that is on disk; 409 means that the lease was lost."""
    _, lease = await leases.held(caller, id, body)
    await lease.settle(Outcome("done", None, body.status, _end_of(body.output)))
    return Recorded(id)


@endpoints.post("/tasks/{id}/nack", needs="pull")
async def nack(leases: Leases, caller: Caller, id: str, body: Nack) -> Recorded:
    """Give a claimed task back. The `verdict` decides whether that spends one of its attempts."""
    pull, lease = await leases.held(caller, id, body)
    is_final = body.verdict == "failed" and not body.repeatable and pull.route.max_attempts is None
    reason = one_line(body.reason or "") or "its consumer gave it back"
    verdict = "hopeless" if is_final else body.verdict
    await lease.settle(Outcome(verdict, reason, body.status, _end_of(body.output), body.retry_after))
    return Recorded(id)


@endpoints.post("/tasks/{id}/renew", needs="pull")
async def renew(leases: Leases, caller: Caller, id: str, body: Held) -> Renewed:
    """Start a claimed task's lease over."""
    _, lease = await leases.held(caller, id, body)
    lease.renew()
    return Renewed(id, lease.seconds)


def _may_pull(caller: Caller, route: str) -> bool:
    return caller.is_instance_admin or caller.pull_route == route


def _require_route(caller: Caller, route: str) -> None:
    if not _may_pull(caller, route):
        raise Forbidden(f"this token may pull only from route {caller.pull_route}")


def _as_item(lease: Lease) -> PulledTask:
    claim, delivery, content = lease.claim, lease.claim.delivery, lease.message.body
    assert delivery
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = None
    return PulledTask(
        id=str(claim.id),
        lease=lease.token,
        lease_seconds=lease.seconds,
        attempt=claim.attempt_number,
        delivery_id=str(delivery.id),
        source=delivery.source,
        provider=delivery.provider,
        provider_id=delivery.provider_id,
        event=delivery.event,
        resource=delivery.resource.name if delivery.resource else None,
        received_at=moment(delivery.received_at),
        headers=joined(lease.message.headers),
        body=text,
        body_base64=content if text is None else None,
    )


def _end_of(output: str | None) -> str | None:
    return output[-KEPT_BYTES:] if output else None
