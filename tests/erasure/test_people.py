import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.providers.people import Sighting, sightings
from tests.support.payloads import public_payloads

UUID = "4e5a1c0e-8b1f-4a57-9d0b-2f6f0c9b7a11"


def marks_in(provider, document, event=""):
    return {mark for one in sightings(provider, event, document) for mark in one.telling_marks()}


@pytest.mark.parametrize(
    ("provider", "document", "marks"),
    [
        ("github", {"pusher": {"name": "Ana", "email": "A@x.io"}}, {"login:ana", "email:a@x.io"}),
        ("github", {"repository": {"id": 1}, "run_id": 2, "milestone": {"id": 3}}, set()),
        ("github", {"body": "Co-authored-by: A <a.b+c@x.io>."}, {"email:a.b+c@x.io"}),
        (
            "github",
            {"body": "cc @ana,\n'@Bo' @renovate[bot]."},
            {"login:ana", "login:bo", "login:renovate[bot]"},
        ),
        ("github", {"body": "bump @types/node and actions/cache@v4"}, set()),
        ("gitlab", {"user_id": 4, "user_email": "[REDACTED]", "project_id": 5}, {"id:4"}),
        (
            "gitlab",
            {"a": {"id": 1, "author_id": 2, "assignee_ids": [3], "updated_by_id": 4}},
            {"id:2", "id:3", "id:4"},
        ),
        ("gitea", {"issue": {"original_author_id": 7}}, set()),
        ("slack", {"event": {"user": "U1", "text": "hi <@U2|bo>"}}, {"id:u1", "id:u2", "login:u2"}),
        ("slack", {"authorizations": [{"user_id": "U0123456789"}]}, set()),
        ("outline", {"payload": {"model": {"collaboratorIds": [UUID]}}}, {f"id:{UUID}"}),
        ("stripe", {"data": {"object": {"id": "cus_NffrFeUfNV2Hib"}}}, {"id:cus_nffrfeufnv2hib"}),
        ("shopify", {"id": 1, "customer": {"id": 2}}, {"id:2"}),
        ("sentry", {"actor": {"type": "user", "id": 1}, "assignedTo": {"type": "team", "id": "2"}}, {"id:1"}),
    ],
)
def test_people_are_found_where_each_provider_puts_them(provider, document, marks):
    assert marks_in(provider, document) == marks


def test_a_shopify_customer_is_the_body_itself():
    assert marks_in("shopify", {"id": 1}, "customers/update") == {"id:1"}


def test_gitlabs_flat_fields_tie_an_id_to_a_login():
    assert Sighting("4", "ana") in set(sightings("gitlab", "push", {"user_id": 4, "user_username": "Ana"}))


def test_the_sender_of_every_public_github_payload_is_found():
    for file in public_payloads("github"):
        document = json.loads(file.read_bytes())
        if sender := document.get("sender"):
            assert f"id:{sender['id']}" in marks_in("github", document), file


KEYS = st.sampled_from(["id", "login", "user", "user_id", "email", "pusher", "name", "type", "author_ids"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1@./<[")


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_a_body_of_any_shape_gives_only_marks_with_a_value(document):
    assert all(mark.partition(":")[2] for mark in marks_in("slack", document))
