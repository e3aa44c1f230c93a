"""Sending alerts, and the watch on Hookstead itself."""

from appliance.alerts import history
from appliance.alerts.alerts import POLICY, ROUTE, Alerts
from appliance.alerts.checks import QueueCheck, SignatureCheck, StoreCheck
from appliance.alerts.heartbeat import Heartbeat
from appliance.alerts.watch import Condition, Watch
from appliance.api import alerts as alerts_api
from appliance.api.status import Notice
from appliance.model.handlers import Consumer
from appliance.model.text import counted, one_line
from appliance.model.units import DAY
from appliance.wiring.core import Core

HISTORY_SECONDS = 90 * DAY


async def wire(core: Core) -> None:
    alerts, heartbeat = core.parts.add(Alerts(core.inbox)), Heartbeat(core.clock)
    watch = core.parts.add(Watch(core.inbox, alerts, heartbeat))

    async def failing_jobs() -> list[Condition]:
        return [
            Condition(f"job:{job.name}", f"The {job.name} job is failing", one_line(job.error, 500))
            for job in core.scheduler.statuses()
            if job.error
        ]

    async def unusable_channels() -> list[Condition]:
        problems = await alerts.unusable_channels()
        return [Condition("channels", "Some alerts cannot be sent", "\n".join(problems))] if problems else []

    async def notices() -> list[Notice]:
        found = [Notice("problem", problem) for problem in await alerts.unusable_channels()]
        alerting = core.current.settings.alerting
        if alerting.silent:
            found.append(Notice("note", "silent mode is on, so alerts and reviews are withheld"))
        if alerting.heartbeat_url and heartbeat.error:
            found.append(Notice("problem", f"heartbeat_url cannot be pinged: {heartbeat.error}"))
        return found

    async def forget_old_alerts() -> str:
        kept = min(HISTORY_SECONDS, core.current.settings.retention.activity)
        removed = await history.forget_older(core.store, core.clock.cautious_now() - kept)
        return f"removed {counted(removed, 'alert')}"

    await core.store.read(watch.load)
    watch.checks += [
        StoreCheck(core.inbox, core.metrics),
        QueueCheck(core.inbox),
        SignatureCheck(core.inbox, core.refusals, core.metrics),
        failing_jobs,
        unusable_channels,
    ]
    core.workers.serve(ROUTE, Consumer(alerts.handle, POLICY))
    core.sweepers.append(forget_old_alerts)
    core.overview.checks.append(notices)
    core.background.append(watch.run)
    core.closing.callback(alerts.close)
    core.api.add(alerts_api.endpoints)
