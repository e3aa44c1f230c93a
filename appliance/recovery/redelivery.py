"""The `redelivery` job: read the senders' logs, then ask again for what we lack."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from appliance.inbox.inbox import Inbox
from appliance.metrics import Metrics
from appliance.model.errors import StoreUnavailable
from appliance.model.text import counted
from appliance.model.units import DAY, MINUTE
from appliance.providers.client import ApiDown, ApiError, ApiRefused, RateLimited, is_denied, is_out_of_reach
from appliance.providers.hook_log import HookLog
from appliance.recovery import hooks, missed
from appliance.recovery.apis import Apis
from appliance.recovery.each_source import choose, for_each_source
from appliance.recovery.fetched import as_delivery
from appliance.recovery.hooks import HeardHook, Hook
from appliance.recovery.log_check import LogCheck
from appliance.recovery.missed import Waiting
from appliance.recovery.restores import mark_lost
from appliance.recovery.secret_changes import note_secrets
from appliance.recovery.views import MissedCounts

JOB = "redelivery"
EVERY_SECONDS = 10 * MINUTE
ASKING_SECONDS = 5 * MINUTE
MOST_REFUSALS_IN_A_ROW = 5
PROBES = 3
# With the API down, each hook would wait for a time-out of its own.
MOST_FAILED_CHECKS = 3
SHORTEST_LOG_SECONDS = 3 * DAY
# A hook that cannot be found is forgotten once it has sent nothing for this long.
SILENT_HOOK_SECONDS = 7 * DAY

_OUTCOMES = ("requested", "refused", "unavailable", "paused", "truncated")


class Redelivery:
    def __init__(self, inbox: Inbox, apis: Apis, metrics: Metrics, start: Callable[[], object]) -> None:
        self._inbox = inbox
        self._store = inbox.store
        self._clock = inbox.clock
        self._apis = apis
        self._start = start
        # Those for which a person has asked. It is applied after the next check, to cover what that finds.
        self._urged: set[str] = set()
        self._next_request_at: dict[str, float] = defaultdict(float)
        counter = metrics.counter("redeliveries", "Requests for missed events, and runs cut short", "outcome")
        self._outcomes = {outcome: counter.labels(outcome) for outcome in _OUTCOMES}

    async def counts(self) -> list[MissedCounts]:
        sources = hooks.logged_sources(self._inbox.current.settings)
        return [await self._store.read(missed.count_missed, source) for source in sources]

    async def ask_again(self, source: str | None = None, lost_since: float | None = None) -> None:
        """Start a run that asks once more for all that we lack, whatever the rules say."""
        for name in self._chosen(source):
            self._urged.add(name)
            if lost_since is not None:
                await self._store.write(mark_lost, name, lost_since)
        self._start()

    async def dismiss(self, source: str | None = None) -> int:
        return sum([await self._store.write(missed.dismiss, name) for name in self._chosen(source)])

    def _chosen(self, source: str | None) -> list[str]:
        return choose(self._inbox.current.settings, source, hooks.WITH_LOGS, "redelivery")

    async def run(self) -> str:
        settings = self._inbox.current.settings
        # A failing store is reported as such, and the next run notes the secrets again.
        with suppress(StoreUnavailable):
            await self._store.write(note_secrets, settings)
        return await for_each_source(hooks.logged_sources(settings), self._run_for)

    async def _run_for(self, source: str) -> str:
        logs: dict[int, tuple[Hook, HookLog]] = {}
        due: list[Waiting] = []
        failures: list[ApiError] = []
        is_urged = source in self._urged
        self._urged.discard(source)
        await self._store.write(missed.close_recovered, source)
        for hook in await self._hooks_of(source):
            try:
                log, waiting = await self._check(hook, is_urged)
                logs[hook.id] = hook, log
                due += waiting
            except ApiError as error:
                await self._note_unreadable(hook, error)
                # A hook that the credential does not reach is shown as such. The rest is the job's failure.
                if not is_out_of_reach(error):
                    failures.append(error)
                if isinstance(error, RateLimited) or len(failures) == MOST_FAILED_CHECKS:
                    break
        due.sort(key=lambda event: event.happened_at)
        asked = await self._ask_in_turn(source, due, logs, failures)
        if failures and not isinstance(failures[0], RateLimited):
            raise failures[0]
        told = f"read {counted(len(logs), 'log')} and asked for {counted(asked, 'event')}"
        return f"{told}, but {failures[0]}" if failures else told

    async def _hooks_of(self, source: str) -> list[Hook]:
        """Those checked longest ago come first, so that under a rate limit all get their turn."""
        declared = self._inbox.current.settings.sources.get(source)
        if declared and (declared.app_id or declared.provider == "stripe"):
            own = HeardHook(source, "app" if declared.app_id else "account")
            await self._store.write(hooks.note_hooks, [own])
        return sorted(await self._store.read(hooks.hooks_of, source), key=lambda hook: hook.checked_at or 0)

    async def _check(self, hook: Hook, is_urged: bool) -> tuple[HookLog, list[Waiting]]:
        log = await hooks.open_log(self._apis.required(hook.source), hook, self._inbox.current.settings)
        check = LogCheck(self._store, self._clock, hook, log)
        await check.run()
        if is_urged:
            await self._store.write(missed.urge, hook.source)
        most = int(ASKING_SECONDS / log.spacing_seconds) + 1
        probes = PROBES if check.redeliveries_fail else None
        waiting = await self._store.read(missed.due, hook, self._clock.now(), most, probes)
        if probes and waiting:
            self._outcomes["paused"].inc()
        return log, waiting

    async def _note_unreadable(self, hook: Hook, error: ApiError) -> None:
        self._outcomes["unavailable"].inc()
        is_gone = isinstance(error, ApiRefused) and error.status == 404
        if is_gone and self._clock.now() - hook.heard_at > SILENT_HOOK_SECONDS:
            await self._store.write(hooks.forget_hook, hook)
        else:
            await self._store.write(hooks.record_error, hook, str(error))

    async def _ask_in_turn(
        self, source: str, due: list[Waiting], logs: dict[int, tuple[Hook, HookLog]], failures: list[ApiError]
    ) -> int:
        deadline = self._clock.steady() + ASKING_SECONDS
        asked = refusals_in_a_row = 0
        stopped_hooks = set()
        for event in due:
            hook, log = logs[event.hook]
            if hook.id in stopped_hooks:
                continue
            if max(self._next_request_at[source], self._clock.steady()) >= deadline:
                self._outcomes["truncated"].inc()
                break
            await self._clock.sleep(self._next_request_at[source] - self._clock.steady())
            self._next_request_at[source] = self._clock.steady() + log.spacing_seconds
            try:
                await self._ask(source, log, event)
                asked, refusals_in_a_row = asked + 1, 0
                self._outcomes["requested"].inc()
            except ApiError as error:
                self._outcomes["refused"].inc()
                if isinstance(error, RateLimited):
                    failures.append(error)
                    break
                if is_denied(error):
                    failures.append(error)
                    stopped_hooks.add(hook.id)
                    await self._store.write(hooks.record_error, hook, str(error))
                elif not await self._note_refusal(event, error):
                    refusals_in_a_row += 1
                    if refusals_in_a_row == MOST_REFUSALS_IN_A_ROW:
                        failures.append(error)
                        break
        return asked

    async def _ask(self, source: str, log: HookLog, event: Waiting) -> None:
        if (fetched := await log.resend(event.attempt_id)) and (
            declared := self._inbox.current.settings.sources.get(source)
        ):
            # Not marked as recovered, which most routes would skip: the sender's own retry is now a repeat.
            delivery = as_delivery(source, declared.sender(), fetched, self._clock.now(), "event", "")
            if await self._inbox.accept_recovered(delivery) is None:
                await self._store.write(missed.dismiss_one, event)
        await self._store.write(missed.record_request, event, None, False)

    async def _note_refusal(self, event: Waiting, error: ApiError) -> bool:
        """Whether the event has merely left the log, which is no reason to stop asking for newer ones."""
        is_old = self._clock.now() - event.happened_at > SHORTEST_LOG_SECONDS
        is_expired = is_old and isinstance(error, ApiRefused)
        # An outage of the API is not the event's fault.
        if not isinstance(error, ApiDown):
            await self._store.write(missed.record_request, event, str(error), is_expired)
        return is_expired
