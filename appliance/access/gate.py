"""From a request's credential to its caller."""

import asyncio
import hmac
import secrets
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qs

from aiohttp import hdrs, web
from yarl import URL

from appliance.access.caller import Caller
from appliance.access.directory import Credential, Directory, hash_of
from appliance.access.rights import ADMIN_TOKEN, caller_for_token, caller_for_user
from appliance.config.current import CurrentSettings
from appliance.config.folder import write_whole
from appliance.model.clock import Clock
from appliance.model.errors import Forbidden, StoreUnavailable, Unauthenticated
from appliance.model.transaction import Transaction
from appliance.model.units import HOUR
from appliance.store.rows import json_list

CSRF_FIELD, CSRF_HEADER = "csrf", "X-CSRF-Token"
# A token's last use is known to within this, so that using one rarely costs a write.
USE_NOTED_EVERY_SECONDS = HOUR


def cookie_name(request: web.BaseRequest, purpose: str = "session") -> str:
    # Browsers share cookies between ports, and tunnels put every instance on localhost.
    port = request.host.rpartition(":")[2]
    return f"hookstead_{purpose}" + (f"_{port}" if port.isascii() and port.isdigit() else "")


class Gate:
    def __init__(self, directory: Directory, current: CurrentSettings, clock: Clock) -> None:
        # Each is called once somebody's access may have changed.
        self.on_change = directory.on_change
        self._directory = directory
        self._current = current
        self._clock = clock
        self._used: set[int] = set()
        self._has_uses = asyncio.Event()
        file = current.folder.admin_token
        written = file.read_text(errors="replace").strip() if file.exists() else ""
        self._admin_hash = hash_of(written or self._write_admin_token())

    async def caller_of(self, request: web.BaseRequest) -> Caller:
        caller = self._identify(request)
        # A browser sends its cookie with whatever another site asks of it.
        is_change = request.method not in (hdrs.METH_GET, hdrs.METH_HEAD)
        if caller.csrf_token and (is_change or hdrs.UPGRADE in request.headers):
            self.check_origin(request)
            if is_change:
                await _check_csrf(request, caller.csrf_token)
        return caller

    def check_origin(self, request: web.BaseRequest) -> None:
        """Refuse what a browser says that another site asked for."""
        origin = request.headers.get(hdrs.ORIGIN)
        if origin is None or origin.partition("://")[2].lower() == request.host.lower():
            return
        if origin.lower() != str(URL(self._current.settings.server.console_url()).origin()):
            raise Forbidden(
                "this request came from another site; behind a proxy, set admin_url under [server]"
            )

    async def rotate_admin_token(self) -> None:
        self._admin_hash = hash_of(await asyncio.to_thread(self._write_admin_token))
        self._directory.announce_change()

    async def keep_noting_uses(self) -> None:
        while await self._has_uses.wait():
            self._has_uses.clear()
            used, self._used = self._used, set()
            with suppress(StoreUnavailable):
                await self._directory.change(_note_uses, used)

    def _write_admin_token(self) -> str:
        token = secrets.token_urlsafe(32)
        write_whole(self._current.folder.admin_token, token + "\n")
        return token

    def _identify(self, request: web.BaseRequest) -> Caller:
        scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if scheme.lower() == "bearer" and token.strip():
            return self._by_token(token.strip())
        secret = request.cookies.get(cookie_name(request))
        if secret is None:
            raise Unauthenticated("send a token as `Authorization: Bearer …`; admin.token holds one")
        session = self._directory.credential("session", secret, self._clock.now())
        if session is None:
            raise Unauthenticated("this sign-in has ended; sign in again")
        return replace(self._owner(session), csrf_token=hash_of(f"csrf {secret}"))

    def _by_token(self, secret: str) -> Caller:
        if hmac.compare_digest(hash_of(secret), self._admin_hash):
            return ADMIN_TOKEN
        now = self._clock.now()
        token = self._directory.credential("token", secret, now)
        if token is None or token.scope is None:
            raise Unauthenticated("that token is not valid")
        if token.used_at is None or now - token.used_at > USE_NOTED_EVERY_SECONDS:
            token.used_at = now
            self._used.add(token.id)
            self._has_uses.set()
        return caller_for_token(token.scope, self._owner(token), self._current.settings)

    def _owner(self, credential: Credential) -> Caller:
        if credential.user is None:
            return ADMIN_TOKEN
        user = self._directory.users[credential.user]
        if user.disabled:
            raise Unauthenticated("this account is disabled")
        return caller_for_user(user, self._current.settings)


async def _check_csrf(request: web.BaseRequest, expected: str) -> None:
    given = request.headers.get(CSRF_HEADER) or (await read_form(request)).get(CSRF_FIELD, [""])[0]
    if not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
        raise Forbidden("this form is out of date; reload the page and try again")


async def read_form(request: web.BaseRequest) -> dict[str, list[str]]:
    return parse_qs((await request.read()).decode(errors="replace"))


def _note_uses(txn: Transaction, ids: set[int]) -> None:
    sql = "UPDATE credentials SET used_at = ? WHERE id IN (SELECT value FROM json_each(?))"
    txn.db.execute(sql, (txn.now, json_list(ids)))
