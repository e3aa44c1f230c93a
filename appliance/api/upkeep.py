"""Scheduled jobs, reloading the settings, and the metrics."""

import asyncio

from aiohttp import web
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from appliance.api.endpoints import Endpoints
from appliance.config.current import CurrentSettings
from appliance.config.load import SettingsError
from appliance.metrics import Metrics
from appliance.model.paging import Page
from appliance.scheduler import JobStatus, Scheduler

endpoints = Endpoints()
# Served outside /api/v1, where Prometheus looks.
at_root = Endpoints()


class RunJob(Struct, forbid_unknown_fields=True):
    # Answer only once the run has ended.
    wait: bool = False


class Reloaded(Struct):
    sources: int
    routes: int


@endpoints.get("/schedule", needs="instance")
async def schedule(scheduler: Scheduler) -> Page[JobStatus]:
    """List the periodic jobs and their last runs."""
    return Page(scheduler.statuses())


@endpoints.post("/schedule/{job}/run", needs="instance")
async def run_job(scheduler: Scheduler, job: str, body: RunJob) -> JobStatus:
    """Start a job now, or right after its current run."""
    ended = scheduler.start_now(job)
    await (ended if body.wait else asyncio.sleep(0))
    return next(status for status in scheduler.statuses() if status.name == job)


@endpoints.post("/settings/reload", needs="instance")
async def reload_settings(current: CurrentSettings) -> Reloaded:
    """Read the settings file now."""
    await current.reload()
    if current.error:
        raise SettingsError(current.error)
    return Reloaded(len(current.settings.sources), len(current.settings.routes))


@at_root.get("/metrics", needs="metrics")
async def prometheus_metrics(metrics: Metrics) -> web.Response:
    await metrics.sample()
    return web.Response(body=generate_latest(metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
