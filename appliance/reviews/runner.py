"""The handler of the `review-runs` route: from a recorded run to exactly one review."""

from functools import partial

from appliance.alerts.history import record_withheld
from appliance.alerts.message import Message
from appliance.codeindex.index import CodeIndex
from appliance.codeindex.model_server import ModelError, ModelServer
from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.model.handlers import Policy
from appliance.model.task import Claim, Outcome
from appliance.model.transaction import Transaction
from appliance.providers.client import ApiDown, ApiError, ApiRefused
from appliance.providers.github.pulls import LineComment, Pull, PullRequest, Review
from appliance.recovery.apis import Apis
from appliance.reviews import markdown, runs
from appliance.reviews.intake import why_not_reviewed
from appliance.reviews.reviewing import Reviewer
from appliance.reviews.steps import Ended, Overtaken, Steps
from appliance.reviews.views import Result, RunState

MOST_ATTEMPTS = 4
# GitHub gives up on a request after 10 s. Until then, one that we lost track of may still land.
IN_FLIGHT_SECONDS = 12


class _NotYet(Exception):
    def __init__(self, reason: str, seconds: float | None = None) -> None:
        super().__init__(reason)
        self.outcome = Outcome("overloaded" if seconds else "failed", reason, retry_after_seconds=seconds)


def run_policy(settings: Settings) -> Policy:
    # Not repeatable: a model that answers nonsense to everyone is not down, and each try costs tokens.
    concurrency = settings.model.concurrency if settings.model else 1
    return Policy(concurrency, MOST_ATTEMPTS, timeout_seconds=None, repeatable=False)


class Runner:
    def __init__(self, inbox: Inbox, apis: Apis, index: CodeIndex, server: ModelServer) -> None:
        self._inbox = inbox
        self._apis = apis
        self._index = index
        self._server = server

    async def __call__(self, claim: Claim) -> Outcome:
        run = await self._inbox.store.read(runs.load_run, int(claim.payload or 0))
        if not run:
            return Outcome("ignored", "its run was deleted")
        steps = Steps(self._inbox, claim, run)
        try:
            await steps.record("begun", partial(runs.begin, task_id=claim.id))
            return await self._run(steps)
        except Overtaken:
            return Outcome("ignored", "its run has already ended")
        except Ended as ended:
            return self._ending(steps, ended.state, str(ended))
        except (ModelError, _NotYet) as error:
            outcome = error.outcome
        except ApiDown as error:
            outcome = Outcome("overloaded", str(error), retry_after_seconds=error.retry_after_seconds)
        except ApiError as error:
            outcome = Outcome("hopeless" if isinstance(error, ApiRefused) else "failed", str(error))
        outcome.write = partial(runs.record_setback, run_id=run.id, reason=outcome.reason)
        return outcome

    async def _run(self, steps: Steps) -> Outcome:
        run = steps.run
        self._check_settings(run)
        api = self._apis.github(run.source)
        assert api
        pull = Pull(await api.for_repository(run.resource, run.installation_id), run.resource, run.number)
        was_posted = review = await pull.review_with(run.marker)
        if not review:
            self._check_none_in_flight(run)
            pull_request = await _if_current(pull, run)
            result = await Reviewer(steps, self._index, self._server).review(pull, pull_request)
            await _if_current(pull, run)
            # The model may have taken minutes, so the settings are read again.
            self._check_settings(run)
            if self._inbox.current.settings.alerting.silent:
                return self._withholding(steps, result)
            await steps.record("sending", runs.record_sending)
            review = await _post(pull, steps.run, result)
        note = None
        if api.is_app and not self._inbox.current.settings.alerting.silent:
            note = await _post_check(pull, steps.run, may_exist=bool(was_posted))
        return self._ending(steps, "posted", note, review.html_url)

    def _check_settings(self, run: runs.Run) -> None:
        if reason := why_not_reviewed(self._inbox.current.settings, run.source, run.resource):
            raise Ended("skipped", reason)

    def _check_none_in_flight(self, run: runs.Run) -> None:
        if run.sent_at and 0 <= (since := self._inbox.clock.now() - run.sent_at) < IN_FLIGHT_SECONDS:
            raise _NotYet("GitHub may still be taking the review", IN_FLIGHT_SECONDS - since)

    def _ending(self, steps: Steps, state: RunState, reason: str | None, url: str | None = None) -> Outcome:
        def write(txn: Transaction) -> None:
            runs.end(txn, steps.settings, steps.run.id, state, reason, url)

        return Outcome("done" if state == "posted" else "ignored", reason, write=write)

    def _withholding(self, steps: Steps, result: Result) -> Outcome:
        run, reason = steps.run, "silent mode is on"
        title = f"Review of {run.resource}#{run.number}: {markdown.headline(result)}"
        message = Message(
            title, f"See review run {run.id}.", run.source, tuple(filter(None, [run.author_id]))
        )

        def write(txn: Transaction) -> None:
            runs.end(txn, steps.settings, run.id, "withheld", reason)
            for workspace in runs.followers(steps.settings, run.source, run.resource):
                record_withheld(txn, "review", workspace, "github", message)

        return Outcome("ignored", reason, write=write)


async def _if_current(pull: Pull, run: runs.Run) -> PullRequest:
    now = await pull.fetch()
    if now.head.sha != run.head_sha:
        # GitHub's API can be a moment behind its own webhooks.
        if 0 < now.changed_at() < run.head_seen_at:
            raise _NotYet(f"GitHub does not show {run.head_sha[:7]} as the head yet")
        raise Ended("superseded", f"{now.head.sha[:7]} was pushed")
    if now.state != "open":
        raise Ended("skipped", "the pull request was closed")
    if now.draft and run.trigger != "comment" and now.changed_at() >= run.head_seen_at:
        raise Ended("skipped", "the pull request is a draft")
    return now


async def _post(pull: Pull, run: runs.Run, result: Result) -> Review:
    def body(with_findings: bool) -> str:
        text = markdown.body(result, run.model or "", run.head_sha, with_findings)
        return f"{text}\n\n<!-- hookstead-review {run.marker} -->"

    comments = [LineComment(one.path, one.line, markdown.comment(one)) for one in result.kept()]
    try:
        return await pull.post_review(run.head_sha, body(with_findings=False), comments)
    except ApiRefused as refused:
        if refused.status != 422 or not comments:
            raise
    # A moved base can take a line out of the diff, and GitHub does not say which.
    await _if_current(pull, run)
    return await pull.post_review(run.head_sha, body(with_findings=True), [])


async def _post_check(pull: Pull, run: runs.Run, may_exist: bool) -> str | None:
    """Gives what the user should know. The review stands without its check run."""
    if not (result := run.judged()):
        return "GitHub already had this review"
    try:
        if not (may_exist and await pull.has_check(run.head_sha, run.marker)):
            summary = markdown.body(result, run.model or "", run.head_sha, with_findings=True)
            await pull.post_check(run.head_sha, run.marker, markdown.headline(result), summary)
    except ApiRefused as refused:
        return f"no check run was made: {refused}"
    return None
