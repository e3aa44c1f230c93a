"""Gitea's events as provider-neutral facts. They are GitHub's in form, but for reviews and missing times."""

import msgspec
from msgspec.structs import asdict

from appliance.model.activity import Facts, Job, PullRequest, Review, Run, UntimedRun, utc
from appliance.model.delivery import Delivery
from appliance.model.documents import read_document
from appliance.providers.github.activity import NOBODY, Event, User, facts_of

_REVIEW_STATES = {
    "pull_request_approved": "approved",
    "pull_request_rejected": "changes_requested",
    "pull_request_comment": "commented",
}
EVENTS = ("workflow_run", "workflow_job", "pull_request", "issues", "repository", *_REVIEW_STATES)


class _Event(Event):
    sender: User | None = None


_EVENT = msgspec.json.Decoder(_Event)


def read(delivery: Delivery) -> Facts:
    event = read_document(delivery.document(), _EVENT)
    facts = facts_of(delivery, event)
    # Gitea announces no rename, so its announcement of a new repository must not outrank later events.
    facts.is_about_repository = False
    match facts.items:
        case [Run() as one]:
            facts.items = [UntimedRun(**asdict(one))]
        case [Job() as job]:
            for step in job.steps or ():
                step.started_at, step.completed_at = utc(step.started_at), utc(step.completed_at)
                step.conclusion = step.conclusion or None
        case [PullRequest() as pull] if state := _REVIEW_STATES.get(delivery.event.partition(".")[0]):
            facts.items.append(_review(pull, state, event.sender or NOBODY))
    return facts


def _review(pull: PullRequest, state: str, reviewer: User) -> Review:
    """The event gives a review neither id nor time, but the review is what last changed its pull request."""
    return Review(
        id=f"{pull.id}-{pull.updated_at.timestamp():.0f}-{reviewer.id}-{state}",
        url=pull.url,
        pull_request=pull.number,
        state=state,
        author=reviewer.login,
        author_id=reviewer.key,
        sha=pull.sha,
        submitted_at=pull.updated_at,
    )
