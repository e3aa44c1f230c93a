"""The Prometheus metrics. A feature with metrics of its own makes them here, through `counter` or `gauge`."""

from collections.abc import Awaitable, Callable

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.metrics import disable_created_metrics

log = structlog.get_logger()

_PREFIX = "hookstead_"
_QUICK = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2)
_SLOW = (0.005, 0.025, 0.1, 0.5, 2, 10, 60, 300, 900, 3600, 86400)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(namespace="hookstead", registry=self.registry)
        # Run before each scrape, to set the gauges that are read rather than counted.
        self.samplers: list[Callable[[], Awaitable[None]]] = []
        self.deliveries = self.counter("deliveries", "Verified requests", "source", "outcome")
        self.refusals = self.counter("refusals", "Refused requests", "source", "reason")
        self.retries = self.counter("retries", "Tries after which the task waits for another", "route")
        self.dead_letters = self.counter("dead_letters", "Tasks given up on", "route")
        self.fenced = self.counter("fenced", "Results that came too late to count", "reason")
        self.job_failures = self.counter("job_failures", "Failed runs of a job", "job_name")
        self.job_last_success = self.gauge(
            "job_last_success_timestamp_seconds", "When a job last succeeded", "job_name"
        )
        self.accept_seconds = self._histogram("accept_seconds", "From a body's arrival to its commit", _QUICK)
        self.task_wait_seconds = self._histogram("task_wait_seconds", "From queued to first tried", _SLOW)
        self.task_seconds = self._histogram("task_seconds", "The length of one try", _SLOW)

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(_PREFIX + name, meaning, labels, registry=self.registry)

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(_PREFIX + name, meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(_PREFIX + name, meaning, buckets=buckets, registry=self.registry)

    async def sample(self) -> None:
        """A failing sampler is itself reported, and the other metrics are still served."""
        failures = self.job_failures.labels("sampling")
        succeeded = True
        for sampler in self.samplers:
            try:
                await sampler()
            except Exception as error:
                log.warning("cannot sample metrics", error=str(error))
                failures.inc()
                succeeded = False
        if succeeded:
            self.job_last_success.labels("sampling").set_to_current_time()
