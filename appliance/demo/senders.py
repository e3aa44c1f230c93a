"""Delivering the team's events: the past straight into the inbox, the present as signed webhooks."""

import asyncio
from contextlib import suppress
from operator import attrgetter

import aiohttp
import msgspec
from multidict import CIMultiDict

from appliance.demo.payloads import Event
from appliance.demo.team import STRIPE, Team
from appliance.inbox.inbox import Inbox
from appliance.model.delivery import Delivery, Description
from appliance.model.units import DAY
from appliance.providers.base import Provider

HISTORY_DAYS = 30
# Live work is quicker than life, so that a change goes from opening to deployment while one watches.
LIVE_PACE = 0.35
LIVE_PATIENCE_SECONDS = 20
SECONDS_BETWEEN_CHANGES = 25
SECONDS_BETWEEN_PAYMENTS = 12

_TICK_SECONDS = 0.25
_ACCEPTED_AT_ONCE = 200
_UNFINISHED = ("requested", "queued", "in_progress")
_by_time = attrgetter("at")


class Senders:
    def __init__(self, inbox: Inbox, public_url: str, team: Team) -> None:
        self._inbox, self._public_url, self._team = inbox, public_url, team
        self._providers = {name: source.sender() for name, source in inbox.current.settings.sources.items()}
        self._coming: list[Event] = []

    async def tell_the_past(self) -> None:
        now, team = self._inbox.clock.now(), self._team
        events = [*team.past(now, HISTORY_DAYS), *team.mishap(now - 20, LIVE_PACE)]
        for seconds_ago in (5, 30, 70, 120):
            events += team.change(now - seconds_ago, LIVE_PATIENCE_SECONDS, LIVE_PACE)
        events.sort(key=_by_time)
        self._coming = [event for event in events if event.at > now]
        # Before the last day, only how things ended: as in an import.
        past = [
            event
            for event in events
            if event.at <= now and (event.at > now - DAY or event.document.get("action") not in _UNFINISHED)
        ]
        for start in range(0, len(past), _ACCEPTED_AT_ONCE):
            some = (self._delivery(event, now) for event in past[start : start + _ACCEPTED_AT_ONCE])
            await asyncio.gather(*(self._inbox.accept(delivery, seconds=60) for delivery in some))

    async def keep_sending(self) -> None:
        clock, team = self._inbox.clock, self._team
        async with aiohttp.ClientSession() as session:
            await self._post(session, team.payment(clock.now()), is_forged_too=True)
            while True:
                now = clock.now()
                if team.random.random() < _TICK_SECONDS / SECONDS_BETWEEN_CHANGES:
                    self._coming += team.change(now, LIVE_PATIENCE_SECONDS, LIVE_PACE)
                if team.random.random() < _TICK_SECONDS / SECONDS_BETWEEN_PAYMENTS:
                    self._coming.append(team.payment(now))
                self._coming.sort(key=_by_time)
                while self._coming and self._coming[0].at <= now:
                    await self._post(session, self._coming.pop(0))
                await clock.sleep(_TICK_SECONDS)

    def _request(self, event: Event) -> tuple[str, Provider, dict[str, str], bytes]:
        source = STRIPE if event.kind == STRIPE else "github"
        provider = self._providers[source]
        sample = provider.sample(event.kind, msgspec.json.encode(event.document), event.at)
        headers = sample.headers | provider.sign(sample.headers, sample.body, event.at)
        return source, provider, headers, sample.body

    def _delivery(self, event: Event, now: float) -> Delivery:
        source, provider, headers, body = self._request(event)
        said = provider.describe(CIMultiDict(headers), body)
        assert isinstance(said, Description)
        return Delivery(
            source, provider.name, said.event, said.provider_id, said.resource, said.ref,
            list(headers.items()), body, event.at, "history" if event.at <= now - DAY else None,
        )  # fmt: skip

    async def _post(self, session: aiohttp.ClientSession, event: Event, is_forged_too: bool = False) -> None:
        """Now and then it is sent twice, or followed by a forgery."""
        source, _, headers, body = self._request(event)
        dice = self._team.random.random()
        extra = [body + b" "] if is_forged_too or dice < 0.01 else [body] if dice < 0.03 else []
        for content in (body, *extra):
            # Like a real sender, it shrugs off a failure.
            with suppress(aiohttp.ClientError, TimeoutError):
                url = f"{self._public_url}/hooks/{source}"
                async with session.post(url, data=content, headers=headers) as response:
                    await response.read()
