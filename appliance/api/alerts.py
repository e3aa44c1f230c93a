"""The history of alerts, tests, and silent mode."""

from functools import partial

from msgspec import Struct

from appliance.alerts.alerts import Alerts, Attempted, set_silent
from appliance.alerts.history import AlertQuery, SentAlert, list_alerts
from appliance.api.endpoints import Endpoints
from appliance.config.current import CurrentSettings
from appliance.model.paging import Page
from appliance.model.scope import Sight
from appliance.store.store import Store

endpoints = Endpoints()


class AlertTest(Struct, forbid_unknown_fields=True):
    rule: str | None = None
    workspace: str | None = None


class Silence(Struct, forbid_unknown_fields=True):
    silent: bool


@endpoints.get("/alerts", needs="viewer")
async def alerts(store: Store, sight: Sight, query: AlertQuery) -> Page[SentAlert]:
    """List alerts, newest first: one for each message and channel, with what silent mode withheld."""
    return await list_alerts(store, sight, query)


@endpoints.post("/alerts/test", needs="member")
async def send_test_alert(alerts: Alerts, sight: Sight, body: AlertTest) -> Page[Attempted]:
    """Send a test to every channel, or to one rule's, and say how each went."""
    return Page(await alerts.test(body.rule, sight))


@endpoints.post("/alerts/silent", needs="instance")
async def set_silent_mode(current: CurrentSettings, body: Silence) -> Silence:
    """Turn silent mode on or off, in the settings file."""
    settings = await current.edit(partial(set_silent, silent=body.silent))
    return Silence(settings.alerting.silent)
