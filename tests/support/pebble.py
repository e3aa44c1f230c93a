"""Pebble, Let's Encrypt's test authority, on loopback with a DNS server of its own."""

import asyncio
import json
import os
import ssl
from contextlib import AsyncExitStack, suppress

import aiohttp

from tests.support.certificates import write_certificate
from tests.support.load import eventually
from tests.support.process import free_port


class Pebble:
    def __init__(self, folder, http_port, valid_seconds=90 * 86400):
        """It checks domains at `http_port`. Every name leads to 127.0.0.1."""
        self.folder = folder
        folder.mkdir()
        write_certificate(folder, "localhost")
        self.own_certificate = folder / "cert.pem"
        self._acme, self._management, self._dns, self._dns_management = (
            f"127.0.0.1:{free_port()}" for _ in range(4)
        )
        self.directory = f"https://{self._acme}/dir"
        self._config = {
            "listenAddress": self._acme,
            "managementListenAddress": self._management,
            "certificate": str(self.own_certificate),
            "privateKey": str(folder / "key.pem"),
            "httpPort": http_port,
            "tlsPort": free_port(),
            "certificateValidityPeriod": valid_seconds,
        }

    def settings(self, ca=None):
        return f'acme_directory = "{self.directory}"\nacme_ca = "{ca or self.own_certificate}"\n'

    async def __aenter__(self):
        config = self.folder / "config.json"
        config.write_text(json.dumps({"pebble": self._config}))
        async with AsyncExitStack() as stack:
            await self._start(
                stack,
                *("pebble-challtestsrv", "-dns01", self._dns, "-management", self._dns_management),
                *("-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6="),
            )
            await self._start(stack, "pebble", "-config", config, "-dnsserver", self._dns)
            # What a sender would trust.
            self.trust = ssl.create_default_context(cadata=await eventually(self._root))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *details):
        await self._stack.aclose()

    async def break_dns(self, name):
        url = f"http://{self._dns_management}/set-servfail"
        async with aiohttp.request("POST", url, json={"host": name}) as response:
            assert response.status == 200

    async def _start(self, stack, *arguments):
        steady = {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}
        log = stack.enter_context((self.folder / f"{arguments[0]}.log").open("w"))
        process = await asyncio.create_subprocess_exec(
            *arguments, stdout=log, stderr=log, env={**os.environ, **steady}
        )
        stack.push_async_callback(process.wait)
        stack.callback(process.kill)

    async def _root(self):
        trust = ssl.create_default_context(cafile=self.own_certificate)
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"https://{self._management}/roots/0", ssl=trust) as response:
                return await response.text()
