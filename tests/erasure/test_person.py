import asyncio
import gzip
import json
import random
from unittest.mock import ANY
from urllib.parse import urlencode

import apsw
import pytest
from aiohttp import web

from appliance.access.audit import AuditLog
from appliance.access.directory import Directory
from appliance.model.delivery import Delivery, Resource
from appliance.recovery.members import Members
from tests.activity.events import BO, SITE, apply, issue, pull, review, run
from tests.erasure.traces import traces_of
from tests.support.clock import START
from tests.support.instance import push
from tests.support.load import forwarding

ZED = {"id": 770077, "login": "Zed-Quux"}
EMAIL = "zq+work@quux.example"
HIS = r"zed-quux|quux\.example|\b770077\b|own words"
SUBJECT = {"source": "github", "user_id": "770077"}


def commit_by(**author):
    commits = [{"id": "abc", "author": {"name": "Someone", **author}}]
    ref = f"refs/heads/{author['username']}/fix"
    return "push", {"ref": ref, "commits": commits, "repository": SITE | {"pushed_at": int(START)}}


def comment(text):
    return "issue_comment", {"repository": SITE, "sender": BO, "comment": {"body": text}}


# Each is known to be his only from one that comes after it.
HIS_EVENTS = [
    run(2, "success", actor=BO, head_commit={"author": {"email": EMAIL}}),
    commit_by(username="zed-quux", email=EMAIL),
    comment("thanks, @zed-quux."),
    review(1, "approved", 5, user=ZED),
    run(1, "failure", head_branch="zed-quux/fix", actor=ZED, display_title="his own words"),
    pull(2, "open", user=ZED, title="his own words"),
    issue(3, "open", title="ask @Zed-Quux", assignees=[ZED]),
]
OTHERS = [
    run(770078, "success"),
    comment("not @zed-quuxly, nor @zed/quux"),
    commit_by(username="bo", email="bo@other.example"),
]


async def erase(hookstead, **more):
    return await hookstead.post("/erasures", **SUBJECT, **more)


async def test_nothing_of_them_is_left_in_the_files_and_all_else_is(start, destination):
    destination.answer = lambda received: web.Response(text=f"last change by zed-quux <{EMAIL}>")
    hookstead = await start(f"""{forwarding(destination)}
        [alerts.ci]
        on = ["failure"]
        notify = ["json://127.0.0.1:1/"]
        [alerting]
        silent = true
    """)
    members = hookstead.core.parts[Members]
    await hookstead.core.store.write(members.add, "github", "acme", {"770077": "Zed-Quux", "2": "bo"})
    await hookstead.core.parts[Directory].change(
        lambda txn: txn.db.execute(
            """INSERT INTO users (name, github_source, github_id, created_at)
            VALUES ('zed-quux', 'github', '770077', 0)"""
        )
    )
    await hookstead.core.parts[AuditLog].record("token ci of zed-quux", "set role", {"name": "zed-quux"})
    await apply(hookstead, *HIS_EVENTS, *OTHERS[::2])
    assert len(await traces_of(hookstead, HIS)) == 4

    preview = await erase(hookstead, preview=True)
    assert len(await hookstead.items("/deliveries")) == len(HIS_EVENTS) + 2
    receipt = await erase(hookstead)

    assert await traces_of(hookstead, HIS) == set()
    assert preview["known_as"] == ["zed-quux", EMAIL]
    assert (receipt["deliveries"], receipt["log_cleared"]) == (len(HIS_EVENTS), True)
    assert (preview["deliveries"], preview["tasks"]) == (receipt["deliveries"], receipt["tasks"])
    counts = {"activity": 3, "alerts": 1, "review_runs": 0, "console_users": 1, "memberships": 1}
    assert preview["records"] == counts and receipt["records"] == counts | {"other_texts": ANY}
    assert len(await hookstead.items("/deliveries")) == 2
    assert [one["title"] for one in await hookstead.items("/issues")] == ["ask @[erased]"]
    assert {one["id"]: one["actor"] for one in await hookstead.items("/runs")} == {
        "1": None, "2": "bo", "770078": "ana",
    }  # fmt: skip
    assert [one["id"] for one in await hookstead.items("/erasures")] == [receipt["id"]]


async def test_no_trace_is_left_among_many_rows_that_were_moved_between_pages(start):
    hookstead, chance = await start(), random.Random(8)
    events = [
        pull(number, "open", updated=at, user=(ZED, BO)[number % 2], title="x" * chance.randrange(250))
        for at, number in enumerate(chance.choices(range(900), k=1500))
    ]
    await asyncio.gather(*(hookstead.core.inbox.accept(fetched(*event, recovered=None)) for event in events))
    await hookstead.idle()

    assert (await erase(hookstead))["deliveries"] > 600
    assert await traces_of(hookstead, HIS) == set()


@pytest.mark.parametrize(
    "event",
    [
        *OTHERS,
        run(770077, "success"),
        ("push", push(sender={"id": 5, "login": "zed-quux"})),
        ("team", {"team": {"id": 770077, "slug": "ops"}}),
    ],
)
async def test_a_delivery_that_only_looks_like_theirs_stays(start, event):
    hookstead = await start()
    await apply(hookstead, event, HIS_EVENTS[-1])
    assert (await erase(hookstead))["deliveries"] == 1
    assert [one["event"].split(".")[0] for one in await hookstead.items("/deliveries")] == [event[0]]


async def test_a_running_task_is_stopped_and_its_lane_goes_on(start, destination):
    async def answer(received):
        if received.json["number"] == 1:
            await asyncio.Event().wait()
        return 200

    destination.answer = answer
    hookstead = await start(forwarding(destination))
    for number, sender in enumerate((ZED, ZED, BO), 1):
        await hookstead.send(push(number, sender=sender))
    await destination.until(1)

    assert (await erase(hookstead))["unfinished_tasks"] == 2

    assert [one.json["number"] for one in await destination.until(2)] == [1, 3]
    await hookstead.idle()
    assert [task["state"] for task in await hookstead.items("/tasks", route="app")] == ["done"]
    assert (await hookstead.metrics())['fenced_total{reason="erased"}'] == 1


def fetched(kind, body, recovered="gap"):
    event, content = f"{kind}.{body.get('action')}", json.dumps(body).encode()
    return Delivery(
        "github", "github", event, None, Resource("1", "acme/site"), None, [], content, START, recovered
    )


async def test_neither_a_redelivery_nor_reconciliation_brings_them_back(start):
    hookstead = await start()
    request = hookstead.signed(push(sender=ZED))
    await hookstead.post_hook(*request)
    await apply(hookstead, *HIS_EVENTS)
    await erase(hookstead)
    await hookstead.restart()

    assert (await (await hookstead.post_hook(*request)).json())["duplicate"]
    for event in HIS_EVENTS:
        assert await hookstead.core.inbox.accept_recovered(fetched(*event)) is None
    members = hookstead.core.parts[Members]
    await hookstead.core.store.write(members.add, "github", "acme", {"770077": "Zed-Quux"})

    assert await traces_of(hookstead, HIS) == set()
    assert await hookstead.core.inbox.accept_recovered(fetched(*OTHERS[0]))
    # What they do from now on is new, and is never refused.
    await hookstead.send(push(2, sender=ZED))


async def test_a_lost_key_is_reported_until_the_erasure_is_repeated(start):
    hookstead = await start()
    await erase(hookstead)
    (hookstead.folder.secrets / "erasure-key").unlink()
    await hookstead.restart()
    assert "may be fetched again" in str((await hookstead.get("/status"))["notices"])
    await erase(hookstead)
    await hookstead.restart()
    assert "may be fetched again" not in str((await hookstead.get("/status"))["notices"])


async def test_the_receipt_names_the_backups_and_admits_a_log_that_it_cannot_clear(start, monkeypatch):
    monkeypatch.setattr("appliance.erasure.removal.CHECKPOINT_TRIES", 2)
    hookstead = await start()
    await hookstead.send(push(sender=ZED))
    await hookstead.post("/schedule/backup/run", wait=True)
    await hookstead.call("POST", "/backups")
    reader = apsw.Connection(str(hookstead.folder.database))
    reader.execute("BEGIN; SELECT count(*) FROM bodies").fetchall()

    receipt = await erase(hookstead)

    assert sorted(one["kind"] for one in receipt["backups"]) == ["downloaded", "scheduled"]
    assert receipt["log_cleared"] is False and "another program" in receipt["warnings"][0]
    reader.close()
    assert (await erase(hookstead))["log_cleared"]
    assert await traces_of(hookstead, HIS) == set()


async def test_bodies_are_read_however_they_were_wrapped_and_a_doubt_is_told(start):
    hookstead = await start()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    await hookstead.send(urlencode({"payload": json.dumps(push(sender=ZED))}).encode(), headers=form)
    await hookstead.send(
        gzip.compress(json.dumps(push(sender=ZED)).encode()), headers={"Content-Encoding": "gzip"}
    )
    await hookstead.send(b"plain words for @zed-quux")
    doubtful = await hookstead.send(b"<user>770077</user>")

    receipt = await erase(hookstead)

    assert receipt["deliveries"] == 3
    assert receipt["warnings"] == [f"1 delivery could not be read, and may name them: see {doubtful}"]


@pytest.mark.parametrize(
    ("body", "status", "complaint"),
    [
        ({}, 400, "give a source and a user_id"),
        ({"source": "github", "user_id": " "}, 400, "give a source and a user_id"),
        ({**SUBJECT, "workspace": "a"}, 400, "or else a workspace"),
        ({"source": "github", "user_id": "octocat"}, 400, "user id is a number"),
        ({"source": "gihub", "user_id": 1}, 404, "did you mean 'github'"),
        ({**SUBJECT, "previw": True}, 400, "did you mean 'preview'"),
    ],
)
async def test_an_unclear_request_erases_nothing(start, body, status, complaint):
    hookstead = await start()
    await hookstead.send(push(sender=ZED))
    assert (await hookstead.call("POST", "/erasures", json=body)).status == status
    assert complaint in hookstead.last_body.decode()
    assert len(await hookstead.items("/deliveries")) == 1
