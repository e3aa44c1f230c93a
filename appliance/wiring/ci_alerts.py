"""Alerts on CI that fails and recovers."""

from appliance.activity.applying import Activity
from appliance.activity.ci_alerts import CiAlerts
from appliance.alerts.alerts import Alerts
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    alerts = core.parts[Alerts]
    ci_alerts = CiAlerts(alerts, core.current)
    core.parts[Activity].listeners.append(ci_alerts.on_updates)
    alerts.refreshers["failure"] = ci_alerts.refresh_failure
