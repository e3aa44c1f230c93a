"""Serving the console and the API on the HTTPS listener, when the settings ask for that."""

import structlog
from aiohttp import web

log = structlog.get_logger()

ONE_YEAR_OF_HTTPS = "max-age=31536000"


async def answer_as_admin(runner: web.AppRunner, outer: web.BaseRequest) -> web.StreamResponse | None:
    """The admin application's answer, unless it knows no such path."""
    server = runner.server
    if not outer.secure or server is None:
        return None
    # The receiver makes bare requests, for speed. An application needs its own kind.
    request = server.request_factory(outer._message, outer.content, outer.protocol, outer.writer, outer.task)
    assert isinstance(request, web.Request)
    if request.method == "POST" and (await runner.app.router.resolve(request)).http_exception:
        # Most likely a sender with a wrong URL, which belongs among the refusals.
        return None
    try:
        response = await server.request_handler(request)
    except web.HTTPException as raised:
        response = web.Response(status=raised.status, headers=raised.headers, body=raised.body)
        response.cookies.update(raised.cookies)
    except Exception:
        # The receiver would count this as a refused delivery.
        log.exception("cannot answer a console request", path=request.path)
        response = web.HTTPInternalServerError()
    if not response.prepared:
        response.headers["Strict-Transport-Security"] = ONE_YEAR_OF_HTTPS
        await response.prepare(request)
    return response
