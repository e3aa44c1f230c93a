"""`hookstead listen`"""

import asyncio
import os
import shutil
import time
from json import dumps
from pathlib import Path
from typing import Annotated

import uvloop
from cyclopts import Parameter
from cyclopts.validators import Number

from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import say, styled
from appliance.cli.pulling import Puller, note
from appliance.cli.signals import stop_requests
from appliance.config.sections.routes import DEFAULT_POLICIES
from appliance.config.values import WebUrl
from appliance.model.clock import Clock
from appliance.model.errors import UserError
from appliance.model.handlers import Handler
from appliance.model.pulling import PulledTask
from appliance.model.task import Claim, Outcome
from appliance.model.text import one_line
from appliance.model.units import Duration, spell_duration
from appliance.providers.base import HEADER_NAME
from appliance.routes.command import Command
from appliance.routes.outgoing import Outgoing
from appliance.routes.url import Forwarder, open_session

# A server under development comes and goes, and should not then sit out minutes of backoff.
LOCAL_RETRY_SECONDS = 3


def listen(
    route: str,
    /,
    *command: str,
    to: str | None = None,
    header: list[str] | None = None,
    env: list[str] | None = None,
    concurrency: Annotated[int | None, Parameter(validator=Number(gte=1, lte=1000))] = None,
    timeout: str | None = None,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """Hand a pull route's deliveries to a local URL or command, and print each with its result.

    Parameters
    ----------
    route
        A route with `pull = true`.
    command
        After `--`: a command to run for each delivery, with the body on its standard input.
    to
        A URL to post each delivery to.
    header
        A header to add for that URL, as "Name: value".
    env
        A variable for the command, as NAME=VALUE, or NAME to pass on yours.
    concurrency
        How many at once. Defaults to 32 for a URL and 1 for a command.
    timeout
        How long each may take. Defaults to 30s for a URL and 15m for a command.
    """
    if bool(to) == bool(command):
        raise UserError("give either --to URL, or -- and then a command")
    if (header and command) or (env and to):
        raise UserError("--header is for --to, and --env for a command")
    default = DEFAULT_POLICIES["url" if to else "command"]
    try:
        url = to and WebUrl.parse(to if "://" in to else f"http://{to}")
        seconds = Duration.parse(timeout) if timeout else default.timeout_seconds
    except ValueError as error:
        raise UserError(str(error)) from None
    if not seconds:
        raise UserError("--timeout must be longer than zero")
    if command and not shutil.which(command[0]):
        raise UserError(f"{command[0]} is not a program that can be run")
    headers, variables = dict(map(_read_header, header or ())), dict(map(_read_variable, env or ()))

    async def run() -> None:
        clock = Clock()
        async with open_session() as session:
            handler = (
                _for_local_server(Forwarder(url, Outgoing(clock, headers), session, clock), seconds)
                if url
                else Command(command, Path.cwd(), seconds, clock, variables)
            )
            report = _print_json if json else _Lines(shows_output=bool(command))
            puller = Puller(where, route, session, handler, report, default.repeatable)
            await _until_stopped(puller, concurrency or default.concurrency)

    uvloop.run(run())


async def _until_stopped(puller: Puller, concurrency: int) -> None:
    stops = stop_requests()
    pulling = asyncio.create_task(puller.pull(concurrency))
    stopping = asyncio.create_task(stops.get())
    await asyncio.wait([pulling, stopping], return_when=asyncio.FIRST_COMPLETED)
    failure = pulling.exception() if pulling.done() else None
    pulling.cancel()
    stopping.cancel()
    if puller.working:
        note("Stopping once the deliveries in hand are finished; signal again to give them back.")
        finishing = asyncio.create_task(asyncio.wait(list(puller.working)))
        await asyncio.wait([finishing, asyncio.create_task(stops.get())], return_when=asyncio.FIRST_COMPLETED)
        for working in puller.working:
            working.cancel()
        await finishing
    if failure:
        raise failure


def _for_local_server(forward: Handler, seconds: float) -> Handler:
    async def handle(claim: Claim) -> Outcome:
        try:
            async with asyncio.timeout(seconds):
                outcome = await forward(claim)
        except TimeoutError:
            return Outcome("failed", f"no result within {spell_duration(seconds)}")
        if outcome.verdict == "unreachable":
            outcome.retry_after_seconds = LOCAL_RETRY_SECONDS
        return outcome

    return handle


class _Lines:
    def __init__(self, shows_output: bool) -> None:
        self._shows_output = shows_output
        self._last_reason: str | None = None

    def __call__(self, task: PulledTask, outcome: Outcome, seconds: float) -> None:
        is_repeat, self._last_reason = outcome.reason == self._last_reason, outcome.reason
        if outcome.verdict == "unreachable" and is_repeat and task.attempt > 1:
            return
        word = {"done": "done", "released": "given back"}.get(outcome.verdict, "failed")
        detail = outcome.reason or f"{'exit status' if self._shows_output else 'HTTP'} {outcome.status}"
        subject = one_line(f"{task.source} {task.event} {task.resource or ''}", 120)
        result = styled(word, "32" if outcome.verdict == "done" else "31")
        print(
            f"{time.strftime('%H:%M:%S')}  {task.delivery_id}  {subject}  "
            f"{result}: {one_line(detail)} ({spell_duration(seconds)})",
            flush=True,
        )
        if outcome.output and self._shows_output:
            say("\n".join(f"    {line}" for line in outcome.output.splitlines()))


def _print_json(task: PulledTask, outcome: Outcome, seconds: float) -> None:
    line = {
        key: getattr(task, key) for key in ("id", "delivery_id", "source", "event", "resource", "attempt")
    }
    line |= {key: getattr(outcome, key) for key in ("verdict", "status", "reason", "output")}
    print(dumps({**line, "seconds": round(seconds, 3)}), flush=True)


def _read_header(written: str) -> tuple[str, str]:
    name, colon, value = written.partition(":")
    if not (colon and HEADER_NAME.fullmatch(name) and value.isprintable()):
        raise UserError('--header takes "Name: value"')
    return name, value.strip()


def _read_variable(written: str) -> tuple[str, str]:
    name, equals, value = written.partition("=")
    if not name or not (equals or name in os.environ):
        raise UserError(f"--env takes NAME=VALUE, or the name of a variable that is set; {name!r} is not")
    return name, value if equals else os.environ[name]
