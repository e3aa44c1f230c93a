"""Verifying and naming GitLab's project, group and system hooks."""

import uuid
from collections.abc import Sequence
from contextlib import suppress

from appliance.model.delivery import Description, Refused, Resource
from appliance.providers import samples, standard_signature
from appliance.providers.base import (
    Headers,
    Provider,
    ProviderOptions,
    Sample,
    any_equal,
    dotted,
    required_header,
    signature_header,
)
from appliance.providers.fields import Fields

TOKEN = "X-Gitlab-Token"
SIGNATURE = "webhook-signature"

# Older versions leave the id out of `project`.
_PROJECT_IDS = (
    "project.id",
    "project_id",
    "object_attributes.target_project_id",
    "object_attributes.project_id",
)
_PROJECT_PATHS = ("project.path_with_namespace", "path_with_namespace", "project_path_with_namespace")


class GitLab(Provider):
    name = "gitlab"
    title = "GitLab"
    signs_time = True
    reads = frozenset({"tolerance"})

    def __init__(self, options: ProviderOptions, secrets: Sequence[str]) -> None:
        super().__init__(options, secrets)
        self._tokens = secrets
        self._signing_keys = []
        for secret in secrets:
            # A secret token may be any text, even one that only looks like a signing token.
            with suppress(ValueError):
                if secret.startswith(standard_signature.SECRET_PREFIX):
                    self._signing_keys.append(standard_signature.key_of(secret))

    @classmethod
    def new_secret(cls, random: bytes) -> str:
        """In the form of a signing token, which serves as a secret token too."""
        return standard_signature.new_secret(random)

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        """A hook may have both kinds of token. Either will do."""
        if any_equal([headers.get(TOKEN, "")], self._tokens):
            return
        if SIGNATURE not in headers:
            signature_header(headers, TOKEN)
            raise Refused("signature", f"{TOKEN} is not this source's secret")
        self.check_time(standard_signature.verified_time(self._signing_keys, headers, body), now)

    def describe(self, headers: Headers, content: bytes) -> Description:
        fields = Fields(content)
        # A custom template may leave the kind out of the body.
        kind = fields.text("object_kind", "event_name") or _kind_of(
            required_header(headers, "X-Gitlab-Event")
        )
        event = dotted(kind, fields.text("object_attributes.action", "action"))
        # GitLab sends no id before 17.4; its two UUID headers do not identify a delivery.
        provider_id = headers.get("webhook-id") or headers.get("Idempotency-Key") or None
        return Description(event, provider_id, _resource(fields), _ref(kind, fields))

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        return {TOKEN: self._tokens[0], **self._signature(headers, body, now)}

    def refresh(self, headers: Headers, body: bytes, now: float) -> Sample:
        """The secret token is a credential, so it is never passed on."""
        return Sample(self._signature(headers, body, now) if SIGNATURE in headers else {}, body)

    def _signature(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        message_id = headers.get("webhook-id")
        if not (message_id and self._signing_keys):
            return {}
        return standard_signature.sign(self._signing_keys, message_id, body, now)

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        kind, _, action = (event or Fields(body or b"").text("object_kind") or "push").partition(".")
        hook = "Job" if kind == "build" else kind.replace("_", " ").title()
        key = str(uuid.uuid4())
        project = {"id": 1, "path_with_namespace": "hookstead/sample", "default_branch": "main"}
        details = {"object_attributes": {"action": action}} if action else samples.PUSH
        return samples.json_sample(
            {"X-Gitlab-Event": f"{hook} Hook", "Idempotency-Key": key, "webhook-id": key},
            body,
            {"object_kind": kind, "project": project, **details},
        )

    def instructions(self, url: str) -> list[str]:
        return [
            "In the project or group, open Settings, Webhooks, Add new webhook (or Admin, System hooks).",
            f"URL: {url}",
            "Secret token: this source's secret. If GitLab gives you a signing token, make that the secret.",
            "Tick Push, Tag push, Comments, Issues, Merge request, Job and Pipeline events.",
        ]


def _kind_of(hook: str) -> str:
    kind = hook.removesuffix(" Hook").lower().replace(" ", "_")
    return "build" if kind == "job" else kind


def _resource(fields: Fields) -> Resource | None:
    path = fields.text(*_PROJECT_PATHS)
    if path is None and (homepage := fields.text("repository.homepage")):
        # All that an older job event says of the path.
        path = homepage.split("/", 3)[-1]
    if key := fields.text(*_PROJECT_IDS) or path:
        return Resource(key, path or key)
    return fields.resource("group_id", "full_path", "group_path", "path", kind="group")


def _ref(kind: str, fields: Fields) -> str | None:
    if number := fields.text("object_attributes.iid" if kind == "merge_request" else "merge_request.iid"):
        return f"refs/merge-requests/{number}"
    if number := fields.text("object_attributes.iid" if kind in ("issue", "work_item") else "issue.iid"):
        return f"issues/{number}"
    ref = fields.text("ref", "object_attributes.ref")
    return ref if ref is None or ref.startswith("refs/") else f"refs/heads/{ref}"
