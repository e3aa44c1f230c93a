"""How a browser reached the console: through which proxy, and whether anyone on the way could read along."""

from aiohttp import hdrs, web
from yarl import URL

from appliance.access.gate import cookie_name
from appliance.config.sections.server import Server
from appliance.model.errors import Forbidden
from appliance.receiver.proxies import client_address, is_trusted

_LOOPBACK = ("127.0.0.0/8", "::1")
_PROXY_HEADERS = (hdrs.X_FORWARDED_FOR, hdrs.X_FORWARDED_PROTO, hdrs.FORWARDED, "X-Real-IP")


def is_proxied(request: web.BaseRequest) -> bool:
    return any(name in request.headers for name in _PROXY_HEADERS)


def is_https(request: web.BaseRequest, server: Server) -> bool:
    if is_trusted(request.remote, server.trusted_proxies) and hdrs.X_FORWARDED_PROTO in request.headers:
        return request.headers[hdrs.X_FORWARDED_PROTO].partition(",")[0].strip().lower() == "https"
    return request.secure


def require_privacy(request: web.BaseRequest, server: Server) -> None:
    """Passwords and cookies travel only over HTTPS, or within this machine, as through an SSH tunnel."""
    if is_https(request, server):
        return
    if is_proxied(request) and not is_trusted(request.remote, server.trusted_proxies):
        raise Forbidden(
            f"this request came through a proxy at {request.remote}; "
            "to sign in through it, add it to trusted_proxies under [server]"
        )
    hides_client = is_proxied(request) and hdrs.X_FORWARDED_FOR not in request.headers
    if hides_client or not is_trusted(client_address(request, server.trusted_proxies), _LOOPBACK):
        raise Forbidden(
            "signing in over plain HTTP works only from this machine; "
            "use HTTPS, or the `ssh -L` command that `hookstead user link` prints"
        )


def root_of(request: web.BaseRequest, server: Server) -> str:
    """The path under which a proxy serves the console. A tunnel beside the proxy has none."""
    admin = URL(server.admin_url or "")
    return admin.raw_path.rstrip("/") if is_proxied(request) or request.host == admin.raw_authority else ""


def base_url(request: web.BaseRequest, server: Server) -> str:
    """The console's address as this browser knows it."""
    if server.admin_url and is_proxied(request):
        return server.console_url()
    return f"{'https' if is_https(request, server) else 'http'}://{request.host}{root_of(request, server)}"


def set_cookie(
    response: web.StreamResponse,
    request: web.BaseRequest,
    server: Server,
    purpose: str,
    value: str,
    seconds: int,
) -> None:
    response.set_cookie(
        cookie_name(request, purpose),
        value,
        max_age=seconds,
        path=root_of(request, server) or "/",
        secure=is_https(request, server),
        httponly=True,
        samesite="Lax",
    )


def local_path(text: str | None) -> str:
    """A path of this console to return to. Anything that could lead elsewhere gives the first page."""
    is_local = text and text.startswith("/") and text[1:2] != "/" and "\\" not in text and text.isprintable()
    return text if text and is_local else "/"
