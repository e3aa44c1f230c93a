"""Following the live stream, and feeding it."""

from appliance.model.transaction import Change


async def connect(instance, token=None, **query):
    return await instance.http.ws_connect(
        f"{instance.urls.admin}/api/v1/live",
        params=query,
        headers={"Authorization": f"Bearer {token or instance.token}"},
    )


async def take(socket, count):
    return [await socket.receive_json(timeout=20) for _ in range(count)]


async def numbers(socket, count):
    return [message["data"].get("n", message["type"]) for message in await take(socket, count)]


def change(n, type="run", workspace="default", **data):
    return Change(type, workspace, {"n": n, "source": "github", "resource": "acme/site", **data})


async def commit(instance, *changes):
    await instance.core.store.write(lambda txn: txn.changes.extend(changes))
