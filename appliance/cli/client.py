"""Calling the API. It uses urllib, since importing aiohttp would take longer than the call."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from appliance.cli.options import Local, Remote
from appliance.config.folder import DataFolder
from appliance.model.errors import UserError

READ_SECONDS = 60


class NotRunning(UserError):
    """No server answers."""


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *details: Any) -> None:
        # The token would follow.
        return None


def exchange(request: Request, timeout_seconds: float | None = READ_SECONDS) -> tuple[int, bytes]:
    """The status and body of the answer, whatever the status."""
    try:
        with build_opener(ProxyHandler({}), _NoRedirects).open(request, timeout=timeout_seconds) as response:
            return response.status, response.read()
    except HTTPError as error:
        return error.code, error.read()
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        cause = getattr(cause, "strerror", None) or cause
        raise NotRunning(f"no answer from {request.host} ({cause}); is Hookstead running?") from None


def running_url(folder: DataFolder, listener: str) -> str:
    """The URL of the `public` or `admin` listener of the server that owns a folder."""
    try:
        url: str = json.loads(folder.addresses.read_bytes())[listener]
    except FileNotFoundError:
        raise NotRunning(
            f"no Hookstead is running on {folder.path}; start one with `hookstead serve`"
        ) from None
    except PermissionError:
        raise UserError(f"{folder.path} belongs to another user; try sudo, or --server") from None
    return url


@dataclass(frozen=True)
class Client:
    url: str
    token: str = field(repr=False)

    @classmethod
    def to(cls, where: Local) -> "Client":
        token = os.environ.get("HOOKSTEAD_TOKEN", "").strip()
        if isinstance(where, Remote) and where.server:
            if not where.server.startswith(("http://", "https://")):
                raise UserError("--server takes a URL that starts with http:// or https://")
            if not token:
                raise UserError("with --server, put a token in HOOKSTEAD_TOKEN")
            return cls(where.server.rstrip("/"), token)
        folder = where.folder()
        return cls(running_url(folder, "admin"), token or folder.admin_token.read_text().strip())

    def get(self, path: str, **query: object) -> Any:
        return json.loads(self.request("GET", path, query))

    def post(self, path: str, **body: object) -> Any:
        return json.loads(self.request("POST", path, body=body))

    def items(self, path: str, limit: int, **query: object) -> Iterator[Any]:
        """Up to `limit` items of a list, over as many pages as that takes."""
        cursor = None
        while limit > 0:
            page = self.get(path, limit=min(limit, 1000), cursor=cursor, **query)
            yield from page["items"]
            limit, cursor = limit - len(page["items"]), page["next"]
            if cursor is None:
                return

    def request(
        self,
        method: str,
        path: str,
        query: dict[str, object] | None = None,
        body: dict[str, object] | None = None,
    ) -> bytes:
        request = Request(
            f"{self.url}/api/v1{quote(path)}?{urlencode(_given(query or {}))}",
            None if body is None else json.dumps(_given(body)).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
            method=method,
        )
        status, answer = exchange(request, READ_SECONDS if method == "GET" else None)
        if status >= 300:
            raise UserError(message_of(status, answer))
        return answer


def message_of(status: int, answer: bytes) -> str:
    try:
        return str(json.loads(answer)["message"])
    except (ValueError, KeyError, TypeError):
        return f"the server answered {status}"


def _given(values: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in values.items() if value is not None}
