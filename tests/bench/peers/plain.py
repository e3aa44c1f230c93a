"""A plain aiohttp receiver: it checks signatures and, given a database, commits each delivery."""

import asyncio
import hmac
import sys

import aiosqlite
import uvloop
from aiohttp import web

port, secret, *database = sys.argv[1:]


async def application():
    db = await aiosqlite.connect(database[0]) if database else None
    if db:
        await db.executescript(
            """PRAGMA journal_mode = wal; PRAGMA synchronous = full;
            CREATE TABLE deliveries (id TEXT PRIMARY KEY, event TEXT, body BLOB)"""
        )
    # One connection has one transaction, so without this, requests would share commits by accident.
    turn = asyncio.Lock()

    async def receive(request):
        body, headers = await request.read(), request.headers
        expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
        if not hmac.compare_digest(expected, headers["X-Hub-Signature-256"]):
            return web.Response(status=401)
        if db:
            async with turn:
                row = (headers["X-GitHub-Delivery"], headers["X-GitHub-Event"], body)
                await db.execute("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?)", row)
                await db.commit()
        return web.Response(status=202)

    async def counts(request):
        return web.json_response((await db.execute_fetchall("SELECT count(*) FROM deliveries"))[0][0])

    app = web.Application()
    app.add_routes([web.post("/hooks/github", receive), web.get("/counts", counts)])
    return app


web.run_app(application(), host="127.0.0.1", port=int(port), access_log=None, loop=uvloop.new_event_loop())
