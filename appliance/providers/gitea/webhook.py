"""Verifying and naming the webhooks of Gitea and Forgejo."""

import uuid

from appliance.model.delivery import Description
from appliance.model.documents import document_of
from appliance.providers import samples
from appliance.providers.base import (
    Headers,
    Provider,
    Sample,
    any_equal,
    dotted,
    mac,
    required_header,
    signature_header,
    wrong_signature,
)
from appliance.providers.fields import Fields


class Gitea(Provider):
    name = "gitea"
    title = "Gitea or Forgejo"

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        given = signature_header(headers, _header(headers, "Signature"))
        signed = _signed_bytes(headers, body)
        if not any_equal([given], (mac(key, signed).hex() for key in self.keys)):
            raise wrong_signature()

    def describe(self, headers: Headers, content: bytes) -> Description:
        kind = required_header(headers, _header(headers, "Event"))
        provider_id = required_header(headers, _header(headers, "Delivery"))
        fields = Fields.of(headers, content)
        resource = fields.resource("repository.id", "repository.full_name") or fields.resource(
            "organization.id", "organization.username", "organization.login", kind="account"
        )
        return Description(dotted(kind, fields.text("action")), provider_id, resource, _ref(fields))

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        return {"X-Gitea-Signature": mac(self.keys[0], _signed_bytes(headers, body)).hex()}

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        kind, _, action = (event or "push").partition(".")
        repository = {"id": 1, "full_name": "hookstead/sample", "default_branch": "main"}
        return samples.json_sample(
            {"X-Gitea-Event": kind, "X-Gitea-Delivery": str(uuid.uuid4())},
            body,
            {**({"action": action} if action else samples.PUSH), "repository": repository},
        )

    def instructions(self, url: str) -> list[str]:
        return [
            "In the repository or organization, open Settings, Webhooks, Add Webhook, Gitea (or Forgejo).",
            f"Target URL: {url}",
            "HTTP Method: POST",
            "Secret: this source's secret",
            "If the URL is on a private network, add its host to [webhook] ALLOWED_HOST_LIST in app.ini.",
        ]


def _header(headers: Headers, suffix: str) -> str:
    forgejo = f"X-Forgejo-{suffix}"
    return forgejo if forgejo in headers else f"X-Gitea-{suffix}"


def _signed_bytes(headers: Headers, body: bytes) -> bytes:
    """In form mode Gitea signs the JSON inside. A second field would pass unsigned, so it fails the check."""
    is_lone_payload = body.startswith(b"payload=") and b"&" not in body
    return document_of(headers.get("Content-Type", ""), body) if is_lone_payload else body


def _ref(fields: Fields) -> str | None:
    if number := fields.text("pull_request.number"):
        return f"refs/pull/{number}"
    if number := fields.text("issue.number"):
        return f"issues/{number}"
    if branch := fields.text("workflow_run.head_branch", "workflow_job.head_branch"):
        return f"refs/heads/{branch}"
    return fields.text("ref")
