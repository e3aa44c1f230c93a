"""What must hold for any provider. A new one is tested here by being in the registry."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict

from appliance.model.delivery import Description, Refused
from appliance.providers.registry import PROVIDERS
from tests.providers.senders import NOW, OLD_SECRET, SECRET, provider, signed, source

every_provider = pytest.mark.parametrize("name", PROVIDERS)
AWKWARD_BODIES = [
    b"",
    b"not JSON \xff\x00",
    b"[1, 2]",
    b'{ "ok": true }',
    b'{"id": [], "type": {}, "event": 1.5, "project": "x", "repository": 7, "data": null}',
    rb'{"type": "a\u0000b", "object_kind": "\ud83d", "event": "\u0000", "data": {"id": "\ud83d\u0000"}}',
    b'{"data":' * 5000,
]


def only_signed(name, headers):
    """Without GitLab's secret token, so that its signing token is what is checked."""
    if name == "gitlab":
        del headers["X-Gitlab-Token"]
    return headers


def refusal(sender, headers, body, now=NOW):
    with pytest.raises(Refused) as caught:
        sender.verify(headers, body, now)
    return caught.value


@every_provider
def test_it_verifies_with_any_of_its_secrets_and_no_other(name):
    headers, body = signed(provider(name, OLD_SECRET))
    provider(name, SECRET, OLD_SECRET).verify(headers, body, NOW)
    refused = refusal(provider(name), headers, body)
    assert refused.kind == "signature"
    assert SECRET not in refused.reason and OLD_SECRET not in refused.reason


@every_provider
def test_a_new_secret_is_one_that_it_takes(name):
    sender = provider(name, PROVIDERS[name].new_secret(bytes(range(32))))
    sender.verify(*signed(sender), NOW)


@every_provider
@pytest.mark.parametrize("proof", [None, "", "é∑", "t=,v1=", "v1,", "t=" + "9" * 5000])
def test_a_missing_or_garbled_proof_is_refused(name, proof):
    sender = provider(name)
    sample = sender.sample(None, None, NOW)
    headers = CIMultiDict(sample.headers)
    if proof is not None:
        headers.update(dict.fromkeys(sender.sign(headers, sample.body, NOW), proof))
    assert refusal(sender, headers, sample.body).kind == "signature"


@pytest.mark.parametrize("name", sorted(PROVIDERS.keys() - {"token"}))
def test_a_changed_body_is_refused(name):
    headers, body = signed(provider(name))
    assert "does not match" in refusal(provider(name), only_signed(name, headers), body + b" ").reason


@every_provider
def test_only_a_signed_time_expires_and_a_refresh_renews_it(name):
    sender = provider(name)
    headers, body = signed(sender)
    only_signed(name, headers)
    limit = 60 if name == "linear" else 300
    if not sender.signs_time:
        return sender.verify(headers, body, NOW + 86400)
    for side, words in ((1, "behind ours"), (-1, "ahead of ours")):
        sender.verify(headers, body, NOW + side * limit)
        assert words in refusal(sender, headers, body, NOW + side * (limit + 1)).reason
    provider(name, tolerance=3600).verify(headers, body, NOW + 3600)
    fresh = sender.refresh(headers, body, NOW + 86400)
    headers.update(fresh.headers)
    assert SECRET not in str(headers)
    return sender.verify(headers, fresh.body, NOW + 86400)


KEYS = st.sampled_from(
    ["id", "type", "event", "action", "data", "object", "project", "repository", "payload", "model",
     "channel", "object_kind", "object_attributes", "ref", "issue", "number", "webhookTimestamp", "homepage"]
)  # fmt: skip
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=12,
)


@given(st.dictionaries(KEYS, DOCUMENTS, max_size=6))
def test_a_body_of_any_shape_is_described(document):
    for name in PROVIDERS:
        sender = provider(name)
        headers, body = signed(sender, json.dumps(document).encode())
        with suppress(Refused):
            sender.verify(headers, body, NOW)
        found = sender.describe(headers, body)
        assert isinstance(found, Description) and found.event
        assert found.resource is None or (found.resource.key and found.resource.name)


async def test_every_sender_is_stored_once_and_forwarded_unchanged(start, destination):
    names = list(PROVIDERS)
    route = f'[routes.app]\nsources = {names}\nurl = "{destination.url}"\n'
    hookstead = await start("".join(map(source, names)) + route)
    for name in names:
        headers, body = signed(provider(name), now=hookstead.clock.now())
        first, again = [await hookstead.post_hook(headers, body, name) for _ in range(2)]
        assert first.status == (200 if name in ("slack", "linear", "shopify") else 202), name
        # With no id to go by, two equal bodies are two events.
        assert (await again.json())["duplicate"] == (name not in ("hmac", "token")), name
        await hookstead.idle()
        forwarded = destination.received[-1]
        assert forwarded.body == body
        if name != "token":
            provider(name).verify(forwarded.headers, body, hookstead.clock.now())
        shown = await hookstead.get(f"/deliveries/{(await first.json())['id']}")
        assert SECRET not in f"{shown} {forwarded.headers}"
    assert len(destination.received) == len(names) + 2


async def test_any_signed_body_of_any_sender_is_stored_and_routed(start, destination):
    names = list(PROVIDERS)
    route = f'[routes.app]\nsources = {names}\nurl = "{destination.url}"\n'
    hookstead = await start("".join(map(source, names)) + route)
    for name in names:
        for body in AWKWARD_BODIES:
            await hookstead.send(body, source=name)
    received = await destination.until(len(names) * len(AWKWARD_BODIES))
    assert sorted(one.body for one in received) == sorted(AWKWARD_BODIES * len(names))
