"""What was sent, and who did what: the history of alerts and the audit log."""

from functools import partial
from typing import get_args

from appliance.access.audit import AuditLog, AuditQuery
from appliance.alerts.alerts import Alerts, set_silent
from appliance.alerts.history import AlertQuery, State, list_alerts
from appliance.alerts.message import Kind
from appliance.api.alerts import AlertTest, Silence
from appliance.config.current import CurrentSettings
from appliance.console.views import Done, Limit, Pages, View
from appliance.model.errors import UserError
from appliance.model.scope import Sight
from appliance.model.text import counted
from appliance.store.store import Store

pages = Pages()


class SentAlerts(AlertQuery, kw_only=True):
    limit: Limit = 40


class Entries(AuditQuery, kw_only=True):
    limit: Limit = 50


@pages.get("/alerts", needs="viewer")
async def alerts(store: Store, sight: Sight, query: SentAlerts) -> View:
    return View(
        "alerts", page=await list_alerts(store, sight, query), kinds=get_args(Kind), states=get_args(State)
    )


@pages.post("/alerts/test", needs="member")
async def send_test_alert(sender: Alerts, sight: Sight, body: AlertTest) -> Done:
    attempted = await sender.test(body.rule, sight)
    if unsent := [f"{one.channel} ({one.reason})" for one in attempted if one.state != "sent"]:
        raise UserError(f"the test did not reach {', '.join(unsent)}")
    return Done(None, f"Sent a test to {counted(len(attempted), 'channel')}.")


@pages.post("/alerts/silent", needs="instance")
async def set_silent_mode(current: CurrentSettings, body: Silence) -> Done:
    await current.edit(partial(set_silent, silent=body.silent))
    return Done(None, f"Turned silent mode {'on' if body.silent else 'off'}.")


@pages.get("/audit", needs="admin")
async def audit(log: AuditLog, sight: Sight, query: Entries) -> View:
    return View("audit", page=await log.page(sight, query))
