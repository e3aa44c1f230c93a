import pytest

from tests.recovery.support import DAY, HOUR, MINUTE, held_ids, notices, quiet, run_job
from tests.support.gitlab import stamp
from tests.support.other_apis import OutlineStandIn, SlackStandIn, StripeStandIn


def route(source, destination, more=""):
    return f'[routes.all]\nsources = ["{source}"]\nurl = "{destination.url}"\n{more}\n'


async def test_slack_messages_and_replies_come_once_under_the_strictest_limit(start, clock, destination):
    async with SlackStandIn(clock) as slack:
        hookstead = await start(slack.source() + route("slack", destination, "recovered = true"))

        async def deliver(message):
            body = {
                "type": "event_callback",
                "event_id": message["ts"],
                "event": message | {"channel": slack.channel},
            }
            await hookstead.send(body, source="slack")

        await deliver(old := slack.say("an old thread"))
        await run_job(hookstead, "reconcile")
        clock.skip(2 * DAY)
        await run_job(hookstead, "reconcile")
        clock.skip(2 * DAY)
        for number in range(40):
            message = slack.say(f"message {number}")
            if number % 10 == 0:
                await deliver(message)
        for number in range(20):
            slack.say(f"reply {number}", thread=old)
        for _ in range(2):
            assert (await run_job(hookstead, "reconcile"))["error"] is None
        texts = [one.json["event"]["text"] for one in destination.received]
        assert sorted(texts) == sorted(message["text"] for message in slack.messages)

        slack.channel = "C0THER"
        await run_job(hookstead, "reconcile")
        assert "channel_not_found" in await notices(hookstead)


async def test_outline_documents_that_changed_unheard_are_fetched(start, clock, destination):
    async with OutlineStandIn(clock) as outline:
        outline.documents = [
            {"id": f"d{number}", "title": f"Page {number}", "updatedAt": stamp(clock.now() - DAY)}
            for number in range(80)
        ]
        hookstead = await start(outline.source() + route("outline", destination, "recovered = true"))
        await run_job(hookstead, "reconcile")
        clock.skip(HOUR)
        for document in outline.documents[:60]:
            document["updatedAt"] = stamp(clock.now())
        heard = {
            "id": "1",
            "event": "documents.update",
            "payload": {"id": "d0", "model": outline.documents[0]},
        }
        await hookstead.send(heard, source="outline")
        for _ in range(2):
            await run_job(hookstead, "reconcile")
        assert sorted(one.json["payload"]["id"] for one in destination.received) == sorted(
            f"d{n}" for n in range(60)
        )


async def test_stripes_undelivered_events_reach_every_route_once(start, clock, destination):
    async with StripeStandIn(clock) as stripe:
        stripe.happen(delivered=True)
        stripe.happen("customer.created")
        missed = [stripe.happen() for _ in range(130)]
        clock.skip(1)
        hookstead = await quiet(await start(stripe.source() + route("stripe", destination)))
        await hookstead.send(missed[0], source="stripe")
        await hookstead.idle()
        assert [one.json for one in destination.received] == missed

        stripe.endpoint["status"] = "disabled"
        clock.skip(3 * HOUR)
        await run_job(hookstead, "redelivery")
        assert "it is disabled at Stripe" in await notices(hookstead, "problem")
        clock.skip(MINUTE)
        never_tried = stripe.happen(delivered=True)
        await run_job(hookstead, "redelivery")
        assert (await held_ids(hookstead))[130:] == [never_tried["id"]]


@pytest.mark.parametrize(("room", "fetched"), [(10_000, 0), (300, 3)])
async def test_stripes_events_are_taken_from_its_list_as_far_as_there_is_room(
    start, clock, monkeypatch, room, fetched
):
    monkeypatch.setattr("appliance.providers.stripe.api_log.MOST_KEPT_BYTES", room)
    async with StripeStandIn(clock) as stripe:
        missed = [stripe.happen()["id"] for _ in range(5)]
        hookstead = await quiet(await start(stripe.source()))
        assert await held_ids(hookstead) == missed
        assert sum(len(stripe.called("GET", f"/events/{one}")) for one in missed) == fetched


async def test_an_outage_before_outlines_first_pass_is_made_good(start, clock):
    async with OutlineStandIn(clock) as outline:
        hookstead = await start(outline.source())
        heard = {"id": "1", "event": "documents.update", "payload": {"id": "d0"}}
        await hookstead.send(heard, source="outline")
        outline.documents = [{"id": "d1", "updatedAt": stamp(clock.now() + MINUTE)}]
        clock.skip(DAY)
        await run_job(hookstead, "reconcile")
        assert len(await held_ids(hookstead)) == 2
