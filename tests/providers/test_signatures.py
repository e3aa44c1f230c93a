"""Our signatures against the published vectors and the senders' own libraries."""

import base64
import hmac
import json
import time
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from multidict import CIMultiDict
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from appliance.model.clock import Clock
from appliance.model.delivery import Refused
from tests.providers.senders import NOW, OLD_SECRET, SECRET, forwarding, provider, signed, source
from tests.support.clock import FakeClock

HOUR = 3600
SLACK_COMMAND = (
    "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V"
    "&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text="
    "&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN"
    "&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c"
)
STANDARD = (
    "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
    '{"test": 2432232314}',
    1614265330,
    {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    },
)
PLAIN = ("whsec_test", '{"id":"1"}', NOW)
PLAIN_MAC = "841126481502a825091fe9d533b097f1a059140f683a331c80d59fac0c6b4928"
# GitHub, Standard Webhooks and Slack publish theirs; the others follow from each sender's description.
VECTORS = [
    ("github", "It's a Secret to Everybody", "Hello, World!", NOW,
     {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}),
    ("standard", *STANDARD),
    ("standard", *STANDARD[:3],
     {name.replace("webhook", "svix"): text for name, text in STANDARD[3].items()}),
    ("gitlab", *STANDARD),
    ("slack", "8f742231b10e8888abcd99yyyzzz85a5", SLACK_COMMAND, 1531420618,
     {"X-Slack-Request-Timestamp": "1531420618",
      "X-Slack-Signature": "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"}),
    ("stripe", *PLAIN,
     {"Stripe-Signature":
      "t=1700000000,v1=11bf4466ea17c3df3fd743af0b435368e16b7a05eb8eced85e8c4670767bdec5"}),
    ("outline", *PLAIN,
     {"Outline-Signature":
      "t=1700000000000,s=1003a4391f4260886c081ccd9b3c7c82f91008ca58559e231befd6149e1b097d"}),
    ("gitea", *PLAIN, {"X-Gitea-Signature": PLAIN_MAC}),
    ("gitea", *PLAIN, {"X-Forgejo-Signature": PLAIN_MAC}),
    ("sentry", *PLAIN, {"Sentry-Hook-Signature": PLAIN_MAC}),
    ("linear", *PLAIN, {"Linear-Signature": PLAIN_MAC}),
    ("shopify", *PLAIN, {"X-Shopify-Hmac-Sha256": "hBEmSBUCqCUJH+nVM7CX8aBZFA9oOjMcgNWfrAxrSSg="}),
    ("shopify", *PLAIN, {"shopify-hmac-sha256": "hBEmSBUCqCUJH+nVM7CX8aBZFA9oOjMcgNWfrAxrSSg="}),
]  # fmt: skip
TEXT = '{"id": "evt_1", "object": "event", "type": "naïve.ünïcode ☃"}'


@pytest.fixture(scope="module")
def stripe():
    import stripe

    return stripe


@pytest.mark.parametrize(
    ("name", "secret", "body", "now", "headers"), VECTORS, ids=[one[0] for one in VECTORS]
)
def test_the_vectors(name, secret, body, now, headers):
    sender, headers = provider(name, secret), CIMultiDict(headers)
    sender.verify(headers, body.encode(), now)
    assert set(headers.values()) <= set(sender.sign(headers, body.encode(), now).values())


def test_slacks_library_agrees_both_ways():
    theirs, ours, now = SignatureVerifier(SECRET), provider("slack"), int(time.time())
    headers, body = signed(ours, TEXT.encode(), now=now)
    assert theirs.is_valid_request(body, dict(headers))
    headers["X-Slack-Signature"] = theirs.generate_signature(timestamp=str(now), body=b"other")
    ours.verify(headers, b"other", now)


def test_stripes_library_agrees_both_ways(stripe):
    ours, now = provider("stripe", SECRET, OLD_SECRET), int(time.time())
    headers, body = signed(ours, TEXT.encode(), now=now)
    for secret in (SECRET, OLD_SECRET):
        assert stripe.Webhook.construct_event(body, headers["Stripe-Signature"], secret).id == "evt_1"
    theirs = stripe.WebhookSignature._compute_signature(f"{now}.{TEXT}", SECRET)
    ours.verify({"Stripe-Signature": f"t={now},v1={'0' * 64},v1={theirs},v0=x"}, body, now)
    with pytest.raises(Refused):
        ours.verify({"Stripe-Signature": f"t={now},v0={theirs}"}, body, now)


@pytest.mark.parametrize("name", ["standard", "gitlab"])
def test_the_standard_webhooks_library_agrees_both_ways(name):
    theirs, ours, now = Webhook(SECRET), provider(name), datetime.now(UTC)
    headers, body = signed(ours, TEXT.encode(), now=now.timestamp())
    assert theirs.verify(body, dict(headers)) == json.loads(TEXT)
    headers = {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": f"v1a,AAAA v1,AAAA {theirs.sign('msg_1', now, TEXT)}",
    }
    ours.verify(headers, body, now.timestamp())


async def after_an_outage(start, destination, name, settings, sender=None):
    """What arrives, at about the real time, of a request that was accepted six hours ago."""
    clock = FakeClock(Clock().now() - 6 * HOUR)
    await destination.stop()
    hookstead = await start(settings, clock)
    headers, body = signed(sender or provider(name), now=clock.now())
    assert (await hookstead.post_hook(headers, body, name)).ok
    await hookstead.pass_time(5 * HOUR, step=HOUR)
    await destination.start()
    await hookstead.pass_time(HOUR)
    [received] = await destination.until(1)
    return body, received


async def test_stripe_accepts_an_event_forwarded_after_a_six_hour_outage(start, destination, stripe):
    body, received = await after_an_outage(start, destination, "stripe", forwarding("stripe", destination))
    assert received.body == body
    event = stripe.Webhook.construct_event(received.body, received.headers["Stripe-Signature"], SECRET)
    assert event.type == "payment_intent.succeeded"


async def test_without_resigning_the_senders_own_signature_is_forwarded(start, destination, stripe):
    settings = forwarding("stripe", destination, "resign = false")
    _, received = await after_an_outage(start, destination, "stripe", settings)
    with pytest.raises(stripe.SignatureVerificationError, match="tolerance"):
        stripe.Webhook.construct_event(received.body, received.headers["Stripe-Signature"], SECRET)


@pytest.mark.parametrize("in_use", [SECRET, OLD_SECRET])
async def test_a_late_slack_event_is_signed_with_the_secret_that_slack_used(start, destination, in_use):
    settings = forwarding("slack", destination).replace(f'"{SECRET}"', str([SECRET, OLD_SECRET]))
    _, received = await after_an_outage(start, destination, "slack", settings, provider("slack", in_use))
    assert SignatureVerifier(in_use).is_valid_request(received.body, dict(received.headers))


async def test_a_late_linear_body_changes_in_its_signed_time_alone(start, destination):
    body, received = await after_an_outage(start, destination, "linear", forwarding("linear", destination))
    then, now = json.loads(body)["webhookTimestamp"], received.json["webhookTimestamp"]
    assert now - then == pytest.approx(6 * HOUR * 1000, abs=1)
    assert received.body == body.replace(b"%d" % then, b"%d" % now)
    assert received.headers["Linear-Signature"] == hmac.digest(SECRET.encode(), received.body, "sha256").hex()


async def test_a_routes_secret_adds_a_standard_signature_with_the_tasks_id(start, destination):
    settings = forwarding("github", destination, f'secret = "{OLD_SECRET}"')
    _, received = await after_an_outage(start, destination, "github", settings)
    assert Webhook(OLD_SECRET).verify(received.body, dict(received.headers))["ref"] == "refs/heads/main"
    assert received.headers["webhook-id"] == received.headers["Hookstead-Task"]


def test_gitea_signs_the_json_inside_a_form_and_nothing_may_ride_along():
    headers = {"Content-Type": "application/x-www-form-urlencoded", "X-Gitea-Signature": PLAIN_MAC}
    gitea, form = provider("gitea", "whsec_test"), urlencode({"payload": '{"id":"1"}'}).encode()
    gitea.verify(headers, form, NOW)
    with pytest.raises(Refused):
        gitea.verify(headers, b"payload=%7B%7D&" + form, NOW)


def test_either_of_gitlabs_tokens_will_do():
    headers, body = signed(provider("gitlab"))
    headers["X-Gitlab-Token"] = "plain"
    provider("gitlab", "plain").verify(headers, body, NOW)
    provider("gitlab", SECRET).verify(headers, body, NOW)
    with pytest.raises(Refused):
        provider("gitlab", "other").verify(headers, body, NOW)


@pytest.mark.parametrize(
    ("options", "spell"),
    [
        ({}, lambda mac: mac.hex().upper()),
        ({"algorithm": "sha1", "prefix": "sha1="}, lambda mac: "sha1=" + mac.hex()),
        ({"algorithm": "sha512", "encoding": "base64"}, lambda mac: base64.b64encode(mac).decode()),
    ],
)
def test_hmac_follows_its_settings(options, spell):
    mac = hmac.digest(SECRET.encode(), b"body", options.get("algorithm", "sha256"))
    provider("hmac", header="X-Proof", **options).verify({"X-Proof": spell(mac)}, b"body", NOW)


@pytest.mark.parametrize(
    "authorization",
    [
        f"Bearer {SECRET}",
        f"bearer  {SECRET}",
        SECRET,
        "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode(),
    ],
)
def test_a_token_may_come_in_any_usual_form_of_authorization(authorization):
    provider("token").verify({"Authorization": authorization}, b"", NOW)
    with pytest.raises(Refused):
        provider("token", OLD_SECRET).verify({"Authorization": authorization}, b"", NOW)


async def test_a_token_in_a_header_of_the_users_choice_is_not_stored(start):
    hookstead = await start(source("token", 'header = "X-Door"'))
    answer = await (await hookstead.post_hook({"x-door": SECRET, "X-Kept": "yes"}, b"{}", "token")).json()
    headers = (await hookstead.get(f"/deliveries/{answer['id']}"))["headers"]
    assert headers["X-Kept"] == "yes"
    assert SECRET not in str(headers)
