"""Verifying and naming GitHub's webhooks."""

import hmac
import uuid
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from appliance.model.delivery import Description, Origin, Resource
from appliance.model.documents import Unreadable, document_of, read_document
from appliance.providers.base import (
    Handshake,
    Headers,
    Provider,
    Sample,
    any_equal,
    required_header,
    signature_header,
    wrong_signature,
)

SIGNATURE = "X-Hub-Signature-256"


class _Repository(Struct, gc=False):
    id: int | None = None
    full_name: str | None = None


class _Account(Struct, gc=False):
    id: int | None = None
    login: str | None = None


class _Installation(Struct, gc=False):
    id: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    account: _Account | None = None


class _Branched(Struct, gc=False):
    head_branch: str | None = None


class _Numbered(Struct, gc=False):
    number: int | None = None


class _Envelope(Struct, gc=False):
    action: str | None = None
    ref: str | None = None
    repository: _Repository | None = None
    organization: _Account | None = None
    installation: _Installation | None = None
    pull_request: _Numbered | None = None
    issue: _Numbered | None = None
    workflow_run: _Branched | None = None
    workflow_job: _Branched | None = None
    check_suite: _Branched | None = None


class _Essentials(Struct, gc=False):
    action: str | None = None
    repository: _Repository | None = None


_ENVELOPE = msgspec.json.Decoder(_Envelope)
_ESSENTIALS = msgspec.json.Decoder(_Essentials)

_SAMPLE_PUSH = {
    "ref": "refs/heads/main",
    "before": "3f786850e387550fdab836ed7e6dc881de23001b",
    "after": "89e6c98d92887913cadf06b2adb97f26cde4849b",
    "head_commit": {"id": "89e6c98d92887913cadf06b2adb97f26cde4849b", "message": "A sample from Hookstead"},
    "repository": {"id": 1, "name": "sample", "full_name": "hookstead/sample", "default_branch": "main"},
    "sender": {"id": 1, "login": "hookstead"},
}


class GitHub(Provider):
    name = "github"
    title = "GitHub"

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        given = signature_header(headers, SIGNATURE)
        if not any_equal([given], (_signature(key, body) for key in self.keys)):
            raise wrong_signature()

    def describe(self, headers: Headers, content: bytes) -> Description | Handshake:
        event = required_header(headers, "X-GitHub-Event")
        if event == "ping":
            return Handshake()
        provider_id = required_header(headers, "X-GitHub-Delivery")
        envelope = _read_envelope(document_of(headers.get("Content-Type", ""), content))
        if envelope.action:
            event = f"{event}.{envelope.action}"
        installation_id = envelope.installation.id if envelope.installation else None
        origin = Origin(headers.get("X-GitHub-Hook-ID"), installation_id)
        return Description(event, provider_id, _resource(envelope), _ref(envelope), origin)

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        return {SIGNATURE: _signature(self.keys[0], body)}

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        kind, _, action = (event or "push").partition(".")
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": kind,
            "X-GitHub-Delivery": str(uuid.uuid4()),
        }
        if body is None:
            body = msgspec.json.encode(({"action": action} if action else {}) | _SAMPLE_PUSH)
        return Sample(headers, body)

    def instructions(self, url: str) -> list[str]:
        return [
            "In the repository or organization, open Settings, Webhooks, Add webhook.",
            f"Payload URL: {url}",
            "Content type: application/json",
            "Secret: this source's secret",
            "Choose “Let me select individual events” and tick Pushes, Pull requests, Pull request reviews, "
            "Issues, Issue comments, Repositories, Workflow jobs and Workflow runs.",
        ]


def _signature(key: bytes, body: bytes) -> str:
    return "sha256=" + hmac.digest(key, body, "sha256").hex()


def _read_envelope(document: bytes) -> _Envelope:
    try:
        return read_document(document, _ENVELOPE)
    except Unreadable:
        pass
    # One odd field must not cost a delivery its place in the repository's lane.
    try:
        essentials = read_document(document, _ESSENTIALS)
    except Unreadable:
        return _Envelope()
    return _Envelope(action=essentials.action, repository=essentials.repository)


def _resource(envelope: _Envelope) -> Resource | None:
    repository, installation = envelope.repository, envelope.installation
    if repository and (repository.id is not None or repository.full_name):
        key = str(repository.full_name if repository.id is None else repository.id)
        return Resource(key, repository.full_name or key)
    account = envelope.organization or (installation and installation.account)
    if account and account.login:
        return Resource(f"account/{account.id}", account.login)
    return None


def _ref(envelope: _Envelope) -> str | None:
    if envelope.pull_request:
        return f"refs/pull/{envelope.pull_request.number}"
    if envelope.issue:
        return f"issues/{envelope.issue.number}"
    branched = envelope.workflow_run or envelope.workflow_job or envelope.check_suite
    if branched and branched.head_branch:
        return f"refs/heads/{branched.head_branch}"
    return envelope.ref
