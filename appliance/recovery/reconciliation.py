"""The `reconcile` job: fetch what changed, for every resource that a workspace follows."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from appliance.inbox.inbox import Inbox
from appliance.model.clock import Timer
from appliance.model.errors import NotFound, UserError
from appliance.model.scope import matches
from appliance.model.text import counted
from appliance.model.units import DAY, HOUR, MINUTE, spell_duration
from appliance.providers.client import ApiError, ApiRefused, RateLimited, is_out_of_reach
from appliance.providers.feeds import Changes, Window
from appliance.providers.github.api import GitHubApi
from appliance.providers.github.api_changes import GitHubChanges
from appliance.providers.gitlab.api_changes import GitLabChanges
from appliance.providers.outline.api_changes import OutlineChanges
from appliance.providers.slack.api_changes import SlackChanges
from appliance.recovery import resources, syncs
from appliance.recovery.apis import Apis
from appliance.recovery.discovery import discover
from appliance.recovery.each_source import choose, for_each_source
from appliance.recovery.expiry import forget_old
from appliance.recovery.passes import OVERLAP_SECONDS, Walker, next_pass
from appliance.recovery.resources import Known
from appliance.recovery.syncs import Pass, Progress

T = TypeVar("T")

JOB = "reconcile"
EVERY_SECONDS = HOUR
# Then a run ends and the next starts at once, so that a long import does not keep the present waiting.
LONGEST_RUN_SECONDS = 30 * MINUTE
# A longer rate limit ends the run, and another starts when it is over.
LONGEST_WAIT_SECONDS = 2 * MINUTE
MOST_FRUITLESS_WAITS = 5
MOST_FAILURES = 10
# A resource that cannot be found is forgotten once nothing has named it for this long.
SILENT_RESOURCE_SECONDS = 7 * DAY


@dataclass
class _Tally:
    deadline: float
    recovered: int = 0
    failures: list[ApiError] = field(default_factory=list)
    resumes_in_seconds: float | None = None


class Reconciliation:
    def __init__(self, inbox: Inbox, apis: Apis, start: Callable[[], object]) -> None:
        self._inbox = inbox
        self._store = inbox.store
        self._clock = inbox.clock
        self._apis = apis
        self._start = start
        self._resumptions: dict[str, Timer] = {}

    def close(self) -> None:
        for timer in self._resumptions.values():
            timer.cancel()

    async def prepare(self, source: str | None, resource: str | None, since: float | None) -> None:
        """Find the resources that fit a glob, and have the next run import their history."""
        settings, now = self._inbox.current.settings, self._clock.now()
        sources = choose(settings, source, syncs.KINDS, "reconciliation")
        if resource is None and since is None:
            return
        chosen: list[Known] = []
        failure = None
        for name in sources:
            try:
                await discover(self._store, settings, name, self._apis.required(name), resource)
            except ApiError as error:
                # What is already known, and the other sources, can be imported all the same.
                failure = error
            followed = await self._store.read(resources.followed_resources, settings, name)
            chosen += [known for known in followed if matches(resource and [resource], known.resource)]
        if failure and not chosen:
            raise failure
        if resource and not chosen:
            raise NotFound(f"the credential reaches no resource {resource!r} that a workspace follows")
        if since is not None:
            walk = Pass(Window(since, now + OVERLAP_SECONDS), now, history_until=now + DAY)
            for known in chosen:
                await self._store.write(
                    syncs.plan_import, known, settings.sources[known.source].provider, walk
                )

    async def run(self) -> str:
        await forget_old(self._inbox)
        return await for_each_source(syncs.reconciled_sources(self._inbox.current.settings), self._run_for)

    async def _run_for(self, source: str) -> str:
        settings, tally = self._inbox.current.settings, _Tally(self._clock.steady() + LONGEST_RUN_SECONDS)
        try:
            await self._patiently(
                partial(discover, self._store, settings, source, self._apis.required(source))
            )
        except ApiError as error:
            self._count(tally, error)
        followed = await self._store.read(resources.followed_resources, settings, source)
        saved = await self._store.read(syncs.progress_by_resource, source)
        followed.sort(key=lambda known: _turn(saved[known.key]))
        turns = [(known, False) for known in followed] + [
            (known, True)
            for known in followed
            if any(one.is_import and one.unfinished for one in saved[known.key])
        ]
        for known, is_import in turns:
            await self._reconcile(known, is_import, tally)
            if self._clock.steady() > tally.deadline:
                tally.resumes_in_seconds = 0
                break
        told = (
            f"recovered {counted(tally.recovered, 'delivery', 'deliveries')} "
            f"from {counted(len(followed), 'resource')}"
        )
        if timer := self._resumptions.pop(source, None):
            timer.cancel()
        if (wait := tally.resumes_in_seconds) is not None:
            self._resumptions[source] = self._clock.call_later(wait, self._start)
            told += (
                f", and goes on in {spell_duration(wait)}, after a rate limit" if wait else ", and goes on"
            )
        if tally.failures:
            raise UserError(f"{told}, but {tally.failures[0]}")
        return told

    async def _reconcile(self, known: Known, is_import: bool, tally: _Tally) -> None:
        declared = self._inbox.current.settings.sources.get(known.source)
        # With the API down, each resource would wait for a time-out of its own.
        if declared is None or len(tally.failures) >= MOST_FAILURES:
            return
        saved = (await self._store.read(syncs.progress_by_resource, known.source, known.key))[known.key]
        by_kind = {one.kind: one for one in saved if one.is_import == is_import}
        try:
            changes = await self._patiently(partial(self._open, known, declared.provider))
        except ApiError as error:
            self._count(tally, error)
            await self._note_out_of_reach(known, error)
            return
        walker = Walker(self._inbox, declared.sender(), known, changes, tally.deadline)
        await walker.look_at_resource()
        for kind in changes.feeds():
            progress = by_kind.get(kind) or Progress(kind, is_import)
            try:
                await self._catch_up(known, progress, walker)
            except RateLimited as limited:
                self._count(tally, limited)
                progress.resumes_at = self._clock.now() + limited.retry_after_seconds
            except ApiError as error:
                self._count(tally, error)
                progress.error = str(error)
                if is_out_of_reach(error):
                    progress.unfinished = None
                elif isinstance(error, ApiRefused) and progress.unfinished:
                    # The saved place may be what is refused. What has been examined is not fetched again.
                    progress.unfinished.place = {}
            await self._store.write(syncs.save_progress, known, progress)
        tally.recovered += walker.recovered

    async def _catch_up(self, known: Known, progress: Progress, walker: Walker) -> None:
        finish = partial(self._patiently, partial(walker.finish, progress), lambda: walker.steps)
        was_unfinished = progress.unfinished is not None
        await finish()
        if progress.is_import or progress.unfinished:
            return
        walk = progress.unfinished = next_pass(known, progress, self._clock.now(), walker.keeps_state)
        if not was_unfinished:
            progress.examined = progress.recovered = 0
        await finish()
        if progress.kind == "runs" and not progress.unfinished:
            await self._patiently(partial(walker.poll, progress, walk))

    async def _open(self, known: Known, provider: str) -> Changes:
        api = self._apis.required(known.source)
        changes: Changes
        if isinstance(api, GitHubApi):
            client = await api.for_repository(known.resource, known.installation_id)
            client.spare_the_rest()
            changes = await GitHubChanges.open(client, known.resource)
        elif provider == "gitlab":
            changes = await GitLabChanges.open(api, known.key)
        else:
            changes = SlackChanges(api, known.key) if provider == "slack" else OutlineChanges(api)
        if changes.resource.key != known.key:
            raise ApiRefused(f"another repository now has the name {known.resource}", 404)
        if known.error or changes.resource.name != known.resource:
            await self._store.write(resources.record_reach, known, changes.resource.name, None)
        return changes

    async def _note_out_of_reach(self, known: Known, error: ApiError) -> None:
        is_gone = isinstance(error, ApiRefused) and error.status == 404
        if is_gone and self._clock.now() - known.seen_at > SILENT_RESOURCE_SECONDS:
            await self._store.write(resources.forget_resources, known.source, [known.key])
        elif not isinstance(error, RateLimited):
            await self._store.write(resources.record_reach, known, known.resource, str(error))

    async def _patiently(self, work: Callable[[], Awaitable[T]], steps: Callable[[], int] = int) -> T:
        """Sit out short rate limits, for as long as that gets somewhere."""
        fruitless, before = 0, steps()
        while True:
            try:
                return await work()
            except RateLimited as limited:
                fruitless, before = (fruitless + 1 if steps() == before else 0), steps()
                if limited.retry_after_seconds > LONGEST_WAIT_SECONDS or fruitless > MOST_FRUITLESS_WAITS:
                    raise
                await self._clock.sleep(limited.retry_after_seconds)

    def _count(self, tally: _Tally, error: ApiError) -> None:
        if isinstance(error, RateLimited):
            wait = max(error.retry_after_seconds, LONGEST_WAIT_SECONDS)
            tally.resumes_in_seconds = min(wait, tally.resumes_in_seconds or wait)
        # What the credential may not see is shown on the resource. The rest is the job's failure.
        elif not is_out_of_reach(error):
            tally.failures.append(error)


def _turn(passes: list[Progress]) -> tuple[bool, float]:
    """Under a rate limit all must get theirs: the longest unsynced first, but one with much to fetch last."""
    regular = [one for one in passes if not one.is_import]
    return any(one.unfinished for one in regular), min((one.synced_at or 0 for one in regular), default=0)
