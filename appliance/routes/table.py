"""The user's routes, kept in step with the settings."""

from collections.abc import Callable
from dataclasses import replace

import aiohttp

from appliance.config.sections.routes import Route
from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.model.handlers import Consumer, Screen
from appliance.routes.command import Command
from appliance.routes.url import Forwarder
from appliance.routes.when import When
from appliance.workers.workers import Workers


class RouteTable:
    def __init__(self, inbox: Inbox, workers: Workers, session: aiohttp.ClientSession) -> None:
        self._inbox = inbox
        self._workers = workers
        self._session = session
        self._screen_makers: list[Callable[[Route], Screen | None]] = []
        self._served: set[str] = set()
        inbox.current.follow(self._take_settings)

    def add_screen(self, make: Callable[[Route], Screen | None]) -> None:
        """Let a feature ignore some tasks of the routes for which it gives a screen."""
        self._screen_makers.append(make)
        self._take_settings(self._inbox.current.settings)

    def _take_settings(self, settings: Settings) -> None:
        for name in self._served - settings.routes.keys():
            self._workers.serve(name, None)
        for name, route in settings.routes.items():
            self._workers.serve(name, self._consumer(route))
        self._served = set(settings.routes)

    def _consumer(self, route: Route) -> Consumer:
        made = [route.when and When(route.when), *(make(route) for make in self._screen_makers)]
        screens = tuple(screen for screen in made if screen)
        policy, clock = route.policy(), self._inbox.clock
        if route.command:
            beside = self._inbox.current.folder.settings_file.parent
            command = Command(
                [route.program(beside), *route.command[1:]],
                route.cwd or beside,
                policy.timeout_seconds or 0,
                clock,
                route.env or {},
            )
            return Consumer(command, replace(policy, timeout_seconds=None), screens)
        assert route.url
        return Consumer(Forwarder(route.url, self._session, clock), policy, screens)
