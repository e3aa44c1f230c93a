"""The event, id, resource and ref that each provider reads, and how it wants to be answered."""

import json
from urllib.parse import urlencode

import pytest

from appliance.model.delivery import Refused
from tests.providers.senders import describe, provider, signed, source
from tests.support.payloads import public_payloads

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
GITLAB_TEST, GITLABHQ = "gitlab-org/gitlab-test", "gitlabhq/gitlab-test"
STORECLOUD, GROUP = ("74", "jsmith/storecloud"), ("group/78", "storecloud")
GITLAB = {
    "build-event": ("build", "380", GITLAB_TEST),
    "job-event": ("build", "380", GITLAB_TEST),
    "comment-commit-event": ("note", "5", GITLABHQ),
    "comment-issue-event": ("note", "5", GITLAB_TEST),
    "comment-merge-request-event": ("note", "5", GITLAB_TEST),
    "comment-snippet-event": ("note", "5", GITLAB_TEST),
    "confidential-comment-event": ("note", "5", GITLAB_TEST),
    "confidential-issue-event": ("issue.open", "14", GITLABHQ),
    "issue-event": ("issue.open", "14", GITLABHQ),
    "deployment-event": ("deployment", "30", "root/test-deployment-webhooks"),
    "merge-request-event": ("merge_request.open", "1", GITLABHQ),
    "pipeline-event": ("pipeline", "1", GITLAB_TEST),
    "push-event": ("push", "15", "mike/diaspora"),
    "release-event": ("release.create", "2", "gitlab-org/release-webhook-example"),
    "tag-event": ("tag_push", "1", "jsmith/example"),
    "wikipage-event": ("wiki_page.create", "root/awesome-project", "root/awesome-project"),
    "system-group-created": ("group_create", *GROUP),
    "system-group-member-added": ("user_add_to_group", *GROUP),
    "system-group-member-removed": ("user_remove_from_group", *GROUP),
    "system-group-member-updated": ("user_update_for_group", *GROUP),
    "system-group-removed": ("group_destroy", *GROUP),
    "system-group-renamed": ("group_rename", "group/64", "parent-group/better-name"),
    "system-key-added": ("key_create",),
    "system-key-removed": ("key_destroy",),
    "system-merge-request-event": ("merge_request", "14", "jsmith/example"),
    "system-project-created": ("project_create", *STORECLOUD),
    "system-project-destroyed": ("project_destroy", "73", "jsmith/underscore"),
    "system-project-renamed": ("project_rename", "73", "jsmith/underscore"),
    "system-project-transferred": ("project_transfer", "73", "scores/underscore"),
    "system-project-updated": ("project_update", *STORECLOUD),
    "system-push-event": ("push", "15", "mike/diaspora"),
    "system-tag-event": ("tag_push", "1", "jsmith/example"),
    "system-team-member-added": ("user_add_to_team", *STORECLOUD),
    "system-team-member-removed": ("user_remove_from_team", *STORECLOUD),
    "system-team-member-updated": ("user_update_for_team", *STORECLOUD),
    "system-user-created": ("user_create",),
    "system-user-failed-login": ("user_failed_login",),
    "system-user-removed": ("user_destroy",),
    "system-user-renamed": ("user_rename",),
}
EXAMPLE = ("1", "example/example")
GITEA = {
    "create": ("create", *EXAMPLE),
    "delete": ("delete", *EXAMPLE),
    "fork": ("fork", "2", "example2/example"),
    "issue-assign": ("issues.assigned", *EXAMPLE),
    "issue-comment": ("issue_comment.created", *EXAMPLE),
    "issue-label": ("issues.label_updated", *EXAMPLE),
    "issue-milestone": ("issues.milestoned", *EXAMPLE),
    "issues": ("issues.opened", *EXAMPLE),
    "pull-request-assign": ("pull_request.assigned", *EXAMPLE),
    "pull-request-comment": ("issue_comment.created", *EXAMPLE),
    "pull-request": ("pull_request.opened", *EXAMPLE),
    "pull-request-label": ("pull_request.label_updated", *EXAMPLE),
    "pull-request-milestone": ("pull_request.milestoned", *EXAMPLE),
    "pull-request-review": ("pull_request_comment.reviewed", *EXAMPLE),
    "push": ("push", *EXAMPLE),
    "release": ("release.published", *EXAMPLE),
    "repository": ("repository.created", "5", "example3/example5"),
}
OUTLINE = {
    "collections.create": ("collection/d70d9f42-a1b5-49ae-89e3-030feaeefe62", "Audit Colorful Collection"),
    "collections.update": ("collection/fbe68839-b131-44e2-bb93-0bc533d39193", "Engineering Docs"),
    "documents.create": ("7d11d73d-1b36-43e3-9f31-b43e98c69b5b", "Fixture Capture Doc"),
    "documents.delete": ("aa24a6e9-2993-4877-9397-809a5a42ddb8", "Fixture Capture Child"),
    "documents.publish": ("7d11d73d-1b36-43e3-9f31-b43e98c69b5b", "Fixture Capture Doc"),
    "documents.update": ("7d11d73d-1b36-43e3-9f31-b43e98c69b5b", "Fixture Capture Doc Renamed"),
}


def named(found):
    return (found.event, found.resource.key, found.resource.name) if found.resource else (found.event,)


def test_the_public_gitlab_bodies():
    found = {
        file.stem: named(describe("gitlab", {}, file.read_bytes())) for file in public_payloads("gitlab")
    }
    assert found == GITLAB


def test_the_public_gitea_bodies_as_json_and_as_forms():
    for file in public_payloads("gitea"):
        expected = GITEA[file.stem.removesuffix("-event")]
        headers = {"X-Gitea-Event": expected[0].partition(".")[0], "X-Gitea-Delivery": "1"}
        form = urlencode({"payload": file.read_bytes()}).encode()
        assert named(describe("gitea", headers, file.read_bytes())) == expected
        assert named(describe("gitea", headers | FORM, form)) == expected


def test_the_public_outline_bodies():
    for file in public_payloads("outline"):
        found = describe("outline", {}, file.read_bytes())
        assert named(found) == (file.stem, *OUTLINE[file.stem])
        assert found.provider_id == json.loads(file.read_bytes())["id"]


def slack_event(**event):
    return {"type": "event_callback", "event_id": "Ev1", "team_id": "T1", "event": event}


def outline_event(event, **payload):
    return {"id": "d1", "event": event, "payload": {"id": "p1", "model": None, **payload}}


SHOPIFY = {
    "X-Shopify-Topic": "orders/paid",
    "X-Shopify-Shop-Domain": "s.example",
    "X-Shopify-Webhook-Id": "w",
}
NEW_SHOPIFY = {
    "shopify-hmac-sha256": "x", "shopify-topic": "Product", "shopify-action": "update",
    "shopify-shop-domain": "s.example", "shopify-resource-id": "9", "shopify-webhook-id": "w",
}  # fmt: skip
PROJECT = {"project": {"id": 3, "path_with_namespace": "a/b"}}
# The provider, headers and body; then the event, id, resource key and ref.
CASES = [
    ("gitlab", {"Idempotency-Key": "k", "X-Gitlab-Event": "Job Hook"}, {"text": "a custom template"},
     ("build", "k", None, None)),
    ("gitlab", {"X-Gitlab-Event-UUID": "shared", "X-Gitlab-Webhook-UUID": "random"},
     {"object_kind": "pipeline", "object_attributes": {"ref": "main", "iid": 4}, **PROJECT},
     ("pipeline", None, "3", "refs/heads/main")),
    ("gitlab", {"webhook-id": "m"},
     {"object_kind": "merge_request", "object_attributes": {"iid": 4, "action": "merge"}, **PROJECT},
     ("merge_request.merge", "m", "3", "refs/merge-requests/4")),
    ("gitea", {"X-Forgejo-Event": "push", "X-Forgejo-Delivery": "f"},
     {"ref": "refs/heads/x", "action": [], "repository": {"id": 2}}, ("push", "f", "2", "refs/heads/x")),
    ("slack", {},
     slack_event(type="message", subtype="message_deleted", channel="C1", ts="2.0", deleted_ts="1.10"),
     ("message.message_deleted", "Ev1", "C1", "1.10")),
    ("slack", {}, slack_event(type="channel_rename", channel={"id": "C2", "name": "new"}),
     ("channel_rename", "Ev1", "C2", None)),
    ("slack", {}, slack_event(type="reaction_added", item={"channel": "C3", "ts": "1.1"}),
     ("reaction_added", "Ev1", "C3", "1.1")),
    ("slack", {}, slack_event(type="team_join"), ("team_join", "Ev1", "team/T1", None)),
    ("slack", {}, {"type": "app_rate_limited", "team_id": "T1"}, ("app_rate_limited", None, "team/T1", None)),
    ("outline", {}, outline_event("documents.permanent_delete"),
     ("documents.permanent_delete", "d1", "p1", None)),
    ("outline", {}, outline_event("revisions.create", model={"documentId": "doc"}),
     ("revisions.create", "d1", "doc", None)),
    ("outline", {}, outline_event("documents.add_user", document={"id": "doc"}),
     ("documents.add_user", "d1", "doc", None)),
    ("outline", {}, outline_event("documents.remove_user"), ("documents.remove_user", "d1", None, None)),
    ("stripe", {}, {"id": "evt_1", "type": "invoice.paid", "data": {"object": {"id": "in_1"}}},
     ("invoice.paid", "evt_1", "in_1", None)),
    ("stripe", {}, {"id": "evt_2", "type": "v1.meter.error", "related_object": {"id": "mtr_1"}},
     ("v1.meter.error", "evt_2", "mtr_1", None)),
    ("shopify", SHOPIFY, {"id": 2**63 + 1}, ("orders/paid", "w", f"s.example/{2**63 + 1}", None)),
    ("shopify", SHOPIFY | {"X-Shopify-Event-Id": "e"}, {"id": 7},
     ("orders/paid", "orders/paid:e:7", "s.example/7", None)),
    ("shopify", NEW_SHOPIFY, {}, ("Product.update", "w", "s.example/9", None)),
    ("linear", {"Linear-Delivery": "l"}, {"type": "Issue", "action": "remove", "data": {"id": "i"}},
     ("Issue.remove", "l", "i", None)),
    ("sentry", {"Sentry-Hook-Resource": "event_alert", "Request-ID": "r"},
     {"action": "triggered",
      "data": {"event": {"issue_id": "5", "url": "https://sentry.example/api/0/projects/acme/web/events/1/"}}},
     ("event_alert.triggered", "r", "web", "issues/5")),
    ("sentry", {"Sentry-Hook-Resource": "metric_alert"},
     {"action": "critical", "data": {"metric_alert": {"projects": ["web"]}}},
     ("metric_alert.critical", None, "web", None)),
    ("standard", {"svix-id": "msg_1", "svix-signature": "x"}, {"type": "user.created"},
     ("user.created", "msg_1", None, None)),
    ("standard", {"webhook-id": "msg_2"}, {}, ("unknown", "msg_2", None, None)),
]  # fmt: skip


@pytest.mark.parametrize(("name", "headers", "body", "expected"), CASES, ids=[one[3][0] for one in CASES])
def test_what_a_provider_reads(name, headers, body, expected):
    found = describe(name, headers, json.dumps(body).encode())
    assert (found.event, found.provider_id, found.resource and found.resource.key, found.ref) == expected


@pytest.mark.parametrize("name", ["gitlab", "gitea", "shopify", "sentry", "standard"])
def test_a_header_that_the_sender_always_gives_is_required(name):
    with pytest.raises(Refused, match="header is missing") as caught:
        describe(name, {}, b"{}")
    assert caught.value.kind == "malformed"


@pytest.mark.parametrize("name", ["hmac", "token"])
def test_settings_say_where_the_id_event_and_resource_are(name):
    options = {
        "id_header": "X-Id",
        "event_field": "kind",
        "resource_field": "alerts.0.host",
        "ref_field": "tag",
    }
    found = describe(name, {"x-id": "7"}, b'{"kind":"up","alerts":[{"host":"db"}],"tag":"v2"}', **options)
    assert (*named(found), found.provider_id, found.ref) == ("up", "db", "db", "7", "v2")
    assert describe(name, {"x-id": "8", **FORM}, b"kind=down", **options).event == "down"
    headers, body = signed(provider(name, **options), event="chosen")
    assert named(describe(name, headers, body, **options)) == ("chosen", "sample", "sample")


async def test_slacks_handshakes_are_answered_and_not_stored(start):
    hookstead = await start(source("slack"))
    headers, body = hookstead.signed({"type": "url_verification", "challenge": 'a"b'}, source="slack")
    answer = await hookstead.post_hook(headers, body, "slack")
    assert (answer.status, await answer.json()) == (200, {"challenge": 'a"b'})
    assert (await hookstead.post_hook({}, body, "slack")).status == 401
    answer = await hookstead.post_hook(FORM, b"ssl_check=1&token=x", "slack")
    assert (answer.status, await answer.text()) == (200, "")
    assert await hookstead.items("/deliveries") == []


async def test_slack_commands_and_interactions_get_an_empty_200_and_are_all_kept(start):
    hookstead = await start(source("slack"))
    command = b"command=%2Fdeploy&text=ssl_check%3D1&channel_id=C1"
    click = urlencode({"payload": '{"type":"block_actions","channel":{"id":"C2"}}'}).encode()
    for body in (command, command, click):
        answer = await hookstead.post_hook(*hookstead.signed(body, source="slack"), "slack")
        assert (answer.status, await answer.text()) == (200, "")
    stored = [(one["event"], one["resource"]) for one in await hookstead.items("/deliveries")]
    assert stored == [("block_actions", "C2"), ("/deploy", "C1"), ("/deploy", "C1")]


async def test_a_slack_retry_is_stored_if_it_is_the_first_copy_to_arrive(start):
    hookstead = await start(source("slack"))
    event = slack_event(type="app_mention", channel="C1")
    ids = [await hookstead.send(event, source="slack", headers={"X-Slack-Retry-Num": n}) for n in "12"]
    assert [one["id"] for one in await hookstead.items("/deliveries")] == ids[:1] == ids[1:]
