"""The user's routes, kept in step with the settings."""

import asyncio
from dataclasses import replace

import aiohttp

from appliance.config.sections.routes import Route
from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.model.handlers import Consumer, Screen
from appliance.routes.command import Command
from appliance.routes.latest import Latest
from appliance.routes.nats import NatsConnection, Publisher
from appliance.routes.outgoing import Outgoing, Resigner
from appliance.routes.pull import PullRoute
from appliance.routes.survivors import instance_mark
from appliance.routes.url import Forwarder
from appliance.routes.when import When
from appliance.workers.workers import Workers


class RouteTable:
    def __init__(self, inbox: Inbox, workers: Workers, session: aiohttp.ClientSession) -> None:
        # With those that have left the settings but still have tasks out.
        self.pull_routes: dict[str, PullRoute] = {}
        self._inbox = inbox
        self._workers = workers
        self._session = session
        self._nats_by_url: dict[str, NatsConnection] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._served: set[str] = set()
        inbox.current.follow(self._take_settings)

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(one.close() for one in self._nats_by_url.values()))

    def _take_settings(self, settings: Settings) -> None:
        for name in self._served - settings.routes.keys():
            self._workers.serve(name, None)
        resigners = {name: Resigner(source) for name, source in settings.sources.items()}
        for name, route in settings.routes.items():
            consumer = self._consumer(name, route, resigners if route.resign else {})
            self._workers.serve(name, consumer, settings.workspace_of(route))
        self._served = set(settings.routes)
        self._forget_unused(settings)

    def _consumer(self, name: str, route: Route, resigners: dict[str, Resigner]) -> Consumer:
        policy, screens, clock = route.policy(), self._screens(route), self._inbox.clock
        extra_headers = {header: value.value for header, value in route.headers.items()}
        outgoing = Outgoing(clock, extra_headers, resigners, route.signing_keys())
        if route.url:
            return Consumer(Forwarder(route.url, outgoing, self._session, clock), policy, screens)
        # The others keep their own time.
        seconds, policy = policy.timeout_seconds or 0, replace(policy, timeout_seconds=None)
        if route.command:
            folder = self._inbox.current.folder
            beside = folder.settings_file.parent
            arguments = [route.program(beside), *route.command[1:]]
            env = (route.env or {}) | instance_mark(folder.path)
            command = Command(arguments, route.cwd or beside, seconds, clock, env)
            return Consumer(command, policy, screens)
        if route.nats:
            url = route.nats.url.value
            connection = self._nats_by_url.setdefault(url, NatsConnection(url))
            return Consumer(Publisher(connection, route.nats.subject, outgoing, seconds), policy, screens)
        pull = self.pull_routes.setdefault(name, PullRoute(name, self._inbox, self._workers))
        pull.configure(route, outgoing, seconds)
        return Consumer(pull, policy, screens, pull.demand)

    def _screens(self, route: Route) -> tuple[Screen, ...]:
        screens = (When(route.when),) if route.when else ()
        return (*screens, Latest(self._inbox, screens)) if route.latest else screens

    def _forget_unused(self, settings: Settings) -> None:
        for name, pull in list(self.pull_routes.items()):
            if not (pull.leases or (name in settings.routes and settings.routes[name].pull)):
                self.pull_routes.pop(name).close()
        wanted = {route.nats.url.value for route in settings.routes.values() if route.nats}
        for url in self._nats_by_url.keys() - wanted:
            closing = asyncio.create_task(self._nats_by_url.pop(url).close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
