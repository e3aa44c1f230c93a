import pytest
from aiohttp import web

from tests.codeindex.test_indexing import FILES, INDEX, last_reason, paths, send, swept

USES = "def page_{0}():\n    return invoice_total(a) + invoice_total(b)\n"


async def test_the_definition_comes_before_its_uses_and_pages_follow_on(start, hub, no_child):
    uses = {f"pages/p{number}.py": USES.format(number) for number in range(6)}
    hub.add_repository("acme/site", FILES | uses | {"tests/test_invoice_total.py": USES.format("test")})
    instance = await swept(await start(hub.source() + INDEX))
    for spelling in ("invoice_total", "InvoiceTotal", "totals of invoices", "billing.invoice_total()"):
        assert (await paths(instance, spelling))[0] == "billing/invoice.py"
    first = await instance.get("/code/search", q="invoice", limit=5)
    rest = await instance.get("/code/search", q="invoice", limit=5, cursor=first["next"])
    assert [hit["path"] for hit in first["items"] + rest["items"]] == await paths(instance, "invoice")
    assert rest["next"] is None
    narrowed = await instance.call("GET", "/code/search", params={"q": "invoice", "path": "*/p3.py"})
    assert [hit["path"] for hit in (await narrowed.json())["items"]] == ["pages/p3.py"]


async def test_a_query_is_only_text(start, hub, no_child):
    hub.add_repository("acme/site", FILES)
    instance = await swept(await start(hub.source() + INDEX))
    for query in ('invoice" OR (', "names: invoice NEAR *", "invoice\0 ² 請求書", "invoice " + "x " * 400):
        assert await paths(instance, query) == ["billing/invoice.py"]
    for query in ({}, {"q": "?!"}, {"q": "x" * 1001}, {"q": "x", "cursor": "-1"}):
        assert (await instance.call("GET", "/code/search", params=query)).status == 400


async def test_a_workspace_sees_only_its_own_repositories(start, hub, no_child):
    for number, name in enumerate(("acme/web-a", "acme/secret", "acme/web-b"), 1):
        hub.add_repository(name, FILES, id=number)
    workspaces = '[workspaces.all]\n[workspaces.web]\nresources = ["acme/web-*"]\n'
    instance = await swept(await start(hub.source() + INDEX + workspaces))
    for path, query in (("/code/search", {"q": "invoice"}), ("/code/repositories", {})):
        assert len(await instance.items(path, **query)) == 3
        seen = await instance.items(path, workspace="web", **query)
        assert sorted(one["resource"] for one in seen) == ["acme/web-a", "acme/web-b"]
    assert await paths(instance, "invoice", workspace="web", resource="acme/secret") == []


@pytest.fixture
async def embedded(start, hub, model, no_child):
    site = hub.add_repository("acme/site", FILES)
    return await swept(await start(hub.source() + INDEX + model.settings('embeddings = "small"'))), site


async def test_vectors_find_what_shares_no_word(embedded):
    instance, _ = embedded
    assert (await paths(instance, "money owed"))[0] == "billing/invoice.py"


async def test_only_changed_chunks_are_embedded_again(embedded, hub, model):
    instance, site = embedded
    old, new = (f"def {name}():\n" + "    pass\n" * 9 for name in ("old", "new"))
    await send(instance, hub.commit(site, {"long.py": old}))
    model.embedded.clear()
    await send(instance, hub.commit(site, {"long.py": new + old}))
    assert [text.split()[2] for text in model.embedded] == ["new():"]
    assert (await instance.items("/code/search", q="old"))[0]["start_line"] == 11


async def test_slow_vectors_are_made_in_turns(embedded, hub, model, clock):
    instance, site = embedded
    model.interfere = lambda request: clock.advance(61)
    await send(instance, hub.commit(site, {f"{number}.py": "text" for number in range(40)}))
    reasons = [task["reason"] for task in (await instance.items("/tasks", route="index"))[:3]]
    assert [reason.rpartition(", ")[2] for reason in reasons] == [f"{n} vectors made" for n in (0, 8, 32)]


async def test_another_model_makes_all_vectors_again(embedded, hub, model):
    instance, _ = embedded
    model.embedded.clear()
    await instance.reconfigure(hub.source() + INDEX + model.settings('embeddings = "large"'))
    await swept(instance)
    assert len(model.embedded) == len(FILES)


async def test_words_are_searched_while_the_model_server_is_down(embedded, hub, model):
    instance, site = embedded
    model.interfere = lambda request: web.Response(status=503)
    await send(instance, hub.commit(site, {"new.py": "novelty"}))
    assert "its words are indexed, but not its vectors" in await last_reason(instance)
    found = await instance.get("/code/search", q="novelty")
    assert (found["items"][0]["path"], found["note"][:23]) == ("new.py", "searched by words alone")
    model.interfere = lambda request: None
    await instance.pass_time(5)
    [repository] = await instance.items("/code/repositories")
    assert repository["vectors"] == repository["chunks"] == 4


async def test_a_text_too_long_for_the_server_is_shortened(embedded, hub, model):
    instance, site = embedded

    async def refuse_long(request):
        return web.Response(status=500) if max(map(len, (await request.json())["input"])) > 400 else None

    model.interfere = refuse_long
    await send(instance, hub.commit(site, {"long.py": "some words here\n" * 55, "short.py": "few"}))
    assert (await last_reason(instance)).endswith("2 vectors made")


async def test_the_models_key_does_not_go_to_another_embeddings_server(start, hub, model, no_child):
    hub.add_repository("acme/site", FILES)
    keys = []
    model.interfere = lambda request: keys.append(request.headers.get("Authorization"))
    settings = f'[model]\nurl = "{hub.url}"\nkey = "k"\nembeddings = "e"\nembeddings_url = "{model.url}/v1"'
    await swept(await start(hub.source() + INDEX + settings))
    assert set(keys) == {None}
