"""The style sheet, scripts and icon, from inside the package."""

import hashlib
from functools import cache
from importlib.resources import files

from aiohttp import web

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def _assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (files("appliance.console") / "static").iterdir()}


@cache
def version() -> str:
    """Part of each asset's path, so that browsers may keep it for good."""
    return hashlib.sha256(b"".join(content for _, content in sorted(_assets().items()))).hexdigest()[:10]


def serve(name: str) -> web.Response | None:
    if name not in _assets():
        return None
    return web.Response(
        body=_assets()[name],
        content_type=_TYPES[name.rpartition(".")[2]],
        charset="utf-8",
        headers={"Cache-Control": "public, max-age=31536000, immutable"},
    )
