"""Verifying and naming the webhooks of Sentry's integration platform."""

import re
import uuid

from appliance.model.delivery import Description, Resource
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

SIGNATURE = "Sentry-Hook-Signature"

_PROJECT_SLUGS = ("data.issue.project.slug", "data.project_slug", "data.metric_alert.projects.0")
_SLUG_IN_URL = re.compile(r"/projects/[^/]+/([^/]+)/")


class Sentry(Provider):
    name = "sentry"
    title = "Sentry"
    accepts_our_secret = False

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        given = signature_header(headers, SIGNATURE)
        if not any_equal([given], (mac(key, body).hex() for key in self.keys)):
            raise wrong_signature()

    def describe(self, headers: Headers, content: bytes) -> Description:
        fields = Fields(content)
        event = dotted(required_header(headers, "Sentry-Hook-Resource"), fields.text("action"))
        issue = fields.text("data.issue.id", "data.issue_id", "data.error.issue_id", "data.event.issue_id")
        return Description(
            event, headers.get("Request-ID") or None, _project(fields), issue and f"issues/{issue}"
        )

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        return {SIGNATURE: mac(self.keys[0], body).hex()}

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        kind, _, action = (event or "issue.created").partition(".")
        issue = {"id": "1", "title": samples.TEXT, "project": {"id": "1", "slug": "sample"}}
        return samples.json_sample(
            {
                "Sentry-Hook-Resource": kind,
                "Sentry-Hook-Timestamp": str(int(now)),
                "Request-ID": uuid.uuid4().hex,
            },
            body,
            {"action": action, "data": {"issue": issue}},
        )

    def instructions(self, url: str) -> list[str]:
        return [
            "In Sentry, open Settings, Custom Integrations, Create New Integration, Internal Integration.",
            f"Webhook URL: {url}",
            "Tick the resources that you want, and save.",
            "Make the integration's client secret this source's secret.",
        ]


def _project(fields: Fields) -> Resource | None:
    """By slug, the only thing that every kind of event says of its project."""
    slug = fields.text(*_PROJECT_SLUGS)
    if slug is None and (found := _SLUG_IN_URL.search(fields.text("data.error.url", "data.event.url") or "")):
        slug = found[1]
    return Resource(slug, slug) if slug else None
