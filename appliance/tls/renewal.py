"""Deciding when to ask for a certificate, and answering the authority's check."""

import asyncio
import threading
from concurrent.futures import Future
from pathlib import Path

from aiohttp import web
from yarl import URL

from appliance.config.sections.tls import Tls
from appliance.model.clock import Clock
from appliance.model.errors import UserError
from appliance.model.units import HOUR
from appliance.tls.certificate import RENEW_AT, CurrentCertificate

# Let's Encrypt allows five failed checks an hour. Some are left for whoever comes to mend things.
HOLD_SECONDS = HOUR


class Renewal:
    def __init__(self, current: CurrentCertificate, clock: Clock) -> None:
        self._current = current
        self._clock = clock
        self._answers: dict[str, str] = {}
        self._failure = ""
        self._held_until = 0.0

    def allow_retry(self) -> None:
        self._held_until = 0.0

    async def run(self) -> str:
        """Renew if that is due. Fails whenever HTTPS is in trouble, so that alerts on jobs cover it."""
        current = self._current
        await current.refresh()
        if current.tls.is_automatic and self._is_due():
            await self._renew()
            await current.refresh()
        if current.error or not current.certificate:
            raise UserError(current.error)
        if trouble := current.certificate.trouble(current.tls.domain, self._clock.now()):
            raise UserError(trouble)
        return f"valid until {current.certificate.ends:%Y-%m-%d}"

    def _is_due(self) -> bool:
        certificate = None if self._current.error else self._current.certificate
        return certificate is None or certificate.is_past(RENEW_AT, self._clock.now())

    async def _renew(self) -> None:
        if self._clock.steady() < self._held_until:
            if self._failure:
                raise UserError(self._failure)
            return
        # Held after a success too: with the clock far ahead, every new certificate looks old.
        self._held_until = self._clock.steady() + HOLD_SECONDS
        done: Future[str] = Future()
        details = (self._current.tls, self._current.files.chain, done)
        # Not the shared pool, which a shutdown would wait for.
        threading.Thread(target=self._issue, args=details, daemon=True).start()
        self._failure = await asyncio.wrap_future(done)
        if self._failure:
            raise UserError(self._failure)

    def _issue(self, tls: Tls, file: Path, done: Future[str]) -> None:
        if not done.set_running_or_notify_cancel():
            return
        try:
            from appliance.tls.issuing import issue

            issue(tls, file, self._answers)
        except Exception as error:
            done.set_result(str(error) or repr(error))
        else:
            done.set_result("")

    async def answer_check(self, request: web.BaseRequest) -> web.Response | None:
        answer = self._answers.get(request.path)
        return None if answer is None else web.Response(text=answer)

    async def answer_check_or_redirect(self, request: web.BaseRequest) -> web.Response:
        """All that port 80 does."""
        tls = self._current.tls
        secure = URL.build(scheme="https", host=tls.domain or "localhost", port=tls.listen[1] or None)
        response = await self.answer_check(request)
        if response is None:
            response = web.Response(status=308, headers={"Location": f"{secure}{request.rel_url}"})
        response.force_close()
        return response
