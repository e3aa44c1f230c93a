"""The handler of the `reviews` route: which deliveries start a run, and which runs they overtake."""

import asyncio
import hmac
import re
from functools import partial
from typing import Any, NamedTuple

import apsw

from appliance.codeindex.coverage import covers, github_sources
from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.inbox.replay import drop
from appliance.model.delivery import Delivery
from appliance.model.documents import Unreadable, read_document
from appliance.model.handlers import Policy
from appliance.model.scope import Scope
from appliance.model.task import Claim, NewTask, Outcome
from appliance.model.text import one_line
from appliance.model.transaction import Transaction
from appliance.providers.client import ApiDown
from appliance.providers.github.pulls import (
    COMMENT_EVENT,
    MEMBER_ASSOCIATIONS,
    PULL_EVENT,
    Comment,
    CommentEvent,
    Pull,
    PullEvent,
    PullRequest,
)
from appliance.providers.github.repositories import site_of
from appliance.recovery.apis import Apis
from appliance.recovery.members import is_member
from appliance.reviews import runs
from appliance.reviews.reading import RUNS_AS_SHOWN
from appliance.reviews.views import RunState
from appliance.store.rows import fetch_all
from appliance.workers.workers import Workers

POLICY = Policy(concurrency=8, timeout_seconds=150)
_ACTIONS = ("opened", "synchronize", "reopened", "ready_for_review", "closed")
_WAITING = "its author is not a member; a member can comment /review"
_COMMAND = re.compile(r"\s*/review(?:\s|\Z)", re.IGNORECASE)


def review_scopes(settings: Settings) -> list[Scope]:
    sources = github_sources(settings)
    events = (*(f"pull_request.{action}" for action in _ACTIONS), "issue_comment.created")
    return [Scope(sources, events, settings.reviews.resources)] if settings.reviews and sources else []


def why_not_reviewed(settings: Settings, source: str, resource: str) -> str | None:
    if not settings.reviews or not covers(settings, settings.reviews.resources, source, resource):
        return f"{resource} is not under [reviews], or no workspace follows it"
    if not settings.sources[source].has_credential:
        return f"source {source} has neither an App nor a token to post reviews with"
    return None


class _Request(NamedTuple):
    source: str
    event: PullEvent | CommentEvent
    trigger: str
    pull_request: PullRequest
    # The pull request's name, whichever source tells of it.
    pull: str
    marker: str
    comment: Comment | None
    from_member: bool


class _Earlier(NamedTuple):
    id: int
    state: RunState
    marker: str
    task_id: int


class Intake:
    def __init__(self, inbox: Inbox, apis: Apis, workers: Workers) -> None:
        self._inbox = inbox
        self._apis = apis
        self._workers = workers

    async def __call__(self, claim: Claim) -> Outcome:
        assert claim.delivery
        try:
            request = await self._read(claim.delivery)
        except Unreadable as error:
            return Outcome("hopeless", str(error))
        except ApiDown as error:
            return Outcome("overloaded", str(error), retry_after_seconds=error.retry_after_seconds)
        if isinstance(request, str):
            return Outcome("ignored", request)
        if request.pull_request.state != "open":
            return Outcome("done", "the pull request is closed", write=partial(self._overtake, request))
        if request.pull_request.draft and not request.comment:
            return Outcome("ignored", "the pull request is a draft", write=partial(self._overtake, request))
        if reason := _why_no_new_run(request, await self._inbox.store.read(_runs_of_head, request)):
            return Outcome("ignored", reason, write=partial(self._overtake, request))
        return Outcome(
            "done", None if request.from_member else _WAITING, write=partial(self._record, request)
        )

    async def _read(self, delivery: Delivery) -> _Request | str:
        """What the delivery asks for, or why it asks for nothing."""
        kind, _, action = delivery.event.partition(".")
        event = await asyncio.to_thread(_event_in, delivery, kind)
        source, repository, settings = delivery.source, event.repository, self._inbox.current.settings
        if reason := why_not_reviewed(settings, source, repository.full_name):
            return reason
        if isinstance(event, PullEvent):
            pull, comment = event.pull_request, None
            from_member = await self._is_member(source, event, pull)
        elif event.issue.pull_request is None or not _COMMAND.match(event.comment.body or ""):
            return "it is not /review on a pull request"
        elif from_member := await self._is_member(source, event, event.comment):
            pull, comment, action = await self._pull_request_of(source, event), event.comment, "comment"
        else:
            return "only a member can ask for a review"
        declared = settings.sources[source]
        name = f"{site_of(declared.api_url).host}:{repository.id}#{pull.number}"
        marker = _marker(declared.secret[0].value, name, pull.head.sha, comment and comment.id)
        return _Request(source, event, action, pull, name, marker, comment, from_member)

    async def _pull_request_of(self, source: str, event: CommentEvent) -> PullRequest:
        api, name = self._apis.github(source), event.repository.full_name
        assert api
        client = await api.for_repository(name, event.installation.id if event.installation else None)
        return await Pull(client, name, event.issue.number).fetch()

    async def _is_member(
        self, source: str, event: PullEvent | CommentEvent, text: PullRequest | Comment
    ) -> bool:
        if text.author_association in MEMBER_ASSOCIATIONS:
            return True
        # GitHub calls someone whose membership is private a contributor.
        owner = event.repository.full_name.partition("/")[0]
        return text.user is not None and await self._inbox.store.read(is_member, source, owner, text.user.id)

    def _overtake(self, request: _Request, txn: Transaction) -> None:
        """End the unfinished runs that are sure to be out of date. Any other finds out from GitHub."""
        pull, is_closed = request.pull_request, request.pull_request.state != "open"
        before = request.event.before if isinstance(request.event, PullEvent) else None
        state: RunState = "skipped" if is_closed else "superseded"
        reason = "the pull request was closed" if is_closed else f"{pull.head.sha[:7]} was pushed"
        txn.db.execute(
            "UPDATE review_runs SET head_seen_at = max(head_seen_at, ?) WHERE pull = ? AND head_sha = ?",
            (pull.changed_at(), request.pull, pull.head.sha),
        )
        stale = fetch_all(
            txn.db,
            """SELECT id, task_id FROM review_runs
            WHERE pull = ?1 AND state IN ('open', 'waiting') AND sent_at IS NULL AND (?2 OR head_sha != ?3)
                AND (head_seen_at < ?4 OR (head_seen_at = ?4 AND (head_sha = ?5 OR ?2)))""",
            (request.pull, is_closed, pull.head.sha, pull.changed_at(), before),
        )
        for run_id, _ in stale:
            runs.end(txn, self._inbox.current.settings, run_id, state, reason)
        if task_ids := [task_id for _, task_id in stale if task_id]:
            drop(txn, self._inbox.lanes, task_ids, reason)
            txn.after_commit.append(partial(self._workers.interrupt, set(task_ids)))

    def _record(self, request: _Request, txn: Transaction) -> None:
        self._overtake(request, txn)
        earlier = _runs_of_head(txn.db, request)
        # Asked again inside the commit, since two sources may tell of one push at once.
        if _why_no_new_run(request, earlier):
            return
        for run in earlier:
            if run.state == "failed":
                # It goes on from its steps, since GitHub may even have its review.
                drop(txn, self._inbox.lanes, [run.task_id], "it was asked for again")
                self._queue(txn, run.id, request.pull)
                return
            if run.state == "waiting":
                txn.db.execute("DELETE FROM review_runs WHERE id = ?", (run.id,))
        run_id = _insert(txn, request)
        if request.from_member:
            self._queue(txn, run_id, request.pull)
        else:
            runs.announce(txn, self._inbox.current.settings, run_id, "waiting")

    def _queue(self, txn: Transaction, run_id: int, pull: str) -> None:
        [task_id] = self._inbox.enqueue(txn, [NewTask(runs.QUEUE, pull, payload=b"%d" % run_id)])
        runs.begin(txn, run_id, task_id)
        runs.announce(txn, self._inbox.current.settings, run_id, "queued")


def _marker(secret: str, *cause: object) -> str:
    """The same after a restore from backup, and nothing that an outsider could post first."""
    # With a key of its own, so that this is never the signature of any body.
    return hmac.digest(f"marker {secret}".encode(), repr(cause).encode(), "sha256").hex()[:24]


def _runs_of_head(db: apsw.Connection, request: _Request) -> list[_Earlier]:
    sql = f"SELECT id, state, marker, task_id FROM {RUNS_AS_SHOWN} WHERE pull = ? AND head_sha = ?"
    return [_Earlier(*row) for row in fetch_all(db, sql, (request.pull, request.pull_request.head.sha))]


def _why_no_new_run(request: _Request, earlier: list[_Earlier]) -> str | None:
    for run in earlier:
        is_asked_anew = request.comment and (run.state == "failed" or run.marker != request.marker)
        if (
            run.state in ("queued", "running")
            or (run.state == "waiting" and not request.from_member)
            or (run.state in ("posted", "withheld", "failed") and not is_asked_anew)
        ):
            return f"review run {run.id} is for the same commit ({run.state})"
    return None


def _event_in(delivery: Delivery, kind: str) -> PullEvent | CommentEvent:
    if kind == "pull_request":
        return read_document(delivery.document(), PULL_EVENT)
    return read_document(delivery.document(), COMMENT_EVENT)


def _insert(txn: Transaction, request: _Request) -> int:
    event, pull, requester = request.event, request.pull_request, request.comment and request.comment.user
    row = {
        "source": request.source,
        "resource_key": str(event.repository.id),
        "resource": event.repository.full_name,
        "number": pull.number,
        "pull": request.pull,
        "installation_id": event.installation and event.installation.id,
        "head_sha": pull.head.sha,
        "head_seen_at": pull.changed_at(),
        "title": one_line(pull.title),
        "author_id": pull.user and str(pull.user.id),
        "author": pull.user and one_line(pull.user.login),
        "requester_id": str(requester.id) if requester else None,
        "requester": one_line(requester.login) if requester else None,
        "trigger": request.trigger,
        "marker": request.marker,
        "state": "open" if request.from_member else "waiting",
        "reason": None if request.from_member else _WAITING,
        "created_at": txn.now,
    }
    sql = f"INSERT INTO review_runs ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) RETURNING id"
    run_id: int = txn.db.execute(sql, list[Any](row.values())).get
    return run_id
