import asyncio
import random
import time

import aiohttp
import pytest

from appliance.config.load import load_settings
from appliance.model.delivery import Delivery, Resource
from tests.activity.events import apply, build, gitlab_job, pipeline
from tests.alerts.ci import FORK, SITE, job, run
from tests.alerts.rules import last_text, rule, titles
from tests.support.clock import FakeClock
from tests.support.instance import SECRET, Instance

FAILED = "acme/site: CI failed on main"
GREEN = "acme/site: CI is green again on main"
DEPENDABOT = {"id": 9, "login": "dependabot[bot]"}


def changed(event, **fields):
    kind, body = event
    return kind, {**body, kind: {**body[kind], **fields}}


async def happen(instance, *events, then_wait=5):
    for event in events:
        await apply(instance, event)
    await instance.pass_time(then_wait)


async def test_a_failing_matrix_is_one_message_five_seconds_after_its_first_job(start, channel):
    instance = await start(rule("ci", channel) + rule("same-channel", channel))
    await happen(instance, run(1), job(1, 0), job(1, 99, "success"), then_wait=4)
    await happen(instance, *(job(1, number) for number in range(1, 20)), then_wait=0.9)
    assert titles(channel) == []
    await instance.pass_time(0.1)
    lines = last_text(channel).splitlines()
    assert lines[:6] == [
        FAILED,
        "Commit abc1234 by ada: Mend the footer",
        "Run #1: https://github.test/runs/1",
        "",
        "20 jobs failed so far:",
        "• test (00) at “Run tests”: https://github.test/runs/1/job/0",
    ]
    assert len(lines) == 25
    await instance.restart()
    await happen(instance, job(1, 20), job(1, 0), run(1, "failure"))
    assert titles(channel) == [FAILED]
    assert (await instance.items("/alerts"))[0]["body"].splitlines() == lines[1:]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([run(1, "success"), run(2, "success")], [], id="green stays quiet"),
        pytest.param([run(1, "timed_out")], ["acme/site: CI timed out on main"], id="time-out"),
        pytest.param([run(1, "startup_failure")], ["acme/site: CI could not start on main"], id="no start"),
        pytest.param([job(1, 0, "cancelled"), run(1, "cancelled")], [], id="cancelled"),
        pytest.param([job(1)], [FAILED], id="a job alone"),
        pytest.param(
            [
                run(9, "failure"),
                run(10, "failure"),
                run(11, "cancelled"),
                run(12, "success"),
                run(13, "success"),
            ],
            [FAILED, FAILED, GREEN],
            id="one recovery",
        ),
        pytest.param(
            [run(1, "failure"), job(1, attempt=2), run(1, "success", attempt=3)],
            [FAILED, FAILED, GREEN],
            id="each attempt",
        ),
        pytest.param([run(10, "success"), job(9), run(9, "failure")], [], id="an old run fails late"),
        pytest.param([run(2, "success"), run(1, "failure", attempt=2)], [], id="an old run is run again"),
        pytest.param([job(2), run(1, "success")], [FAILED], id="an old run passes late"),
        pytest.param([job(2), job(1)], [FAILED], id="an old job fails late"),
        pytest.param([run(2), run(1, "failure")], [FAILED], id="a newer run has no verdict yet"),
        pytest.param([run(1, "success"), job(1)], [], id="a job that may fail"),
        pytest.param(
            [run(1, "failure"), run(2, "success", workflow="Docs"), run(3, "success", branch="next")],
            [FAILED],
            id="other workflows and branches mend nothing",
        ),
        pytest.param([run(1, "failure"), run(2, "success", head=FORK)], [FAILED], id="a fork mends nothing"),
        pytest.param([run(2, "success", head=FORK), run(1, "failure")], [FAILED], id="a fork hides nothing"),
        pytest.param(
            [run(1, head=FORK), job(1), run(2, "success")],
            [f"{FAILED} (fork: bo/site)"],
            id="a fork's failure is its own",
        ),
        pytest.param(
            [run(1, "cancelled", head=FORK), job(1, attempt=2), run(2, "success")],
            [f"{FAILED} (fork: bo/site)"],
            id="so is a job of its next attempt",
        ),
        pytest.param(
            [changed(run(1, "failure"), workflow_id=1), changed(run(2, "success"), workflow_id=2)],
            [FAILED],
            id="a workflow of the same name mends nothing",
        ),
        pytest.param(
            [changed(run(2, "success"), workflow_id=2), changed(run(1, "failure"), workflow_id=1)],
            [FAILED],
            id="a workflow of the same name hides nothing",
        ),
        pytest.param(
            [run(2, "success"), changed(job(1, attempt=2), created_at="2027-01-09T00:00:00Z")],
            [],
            id="an old job is run again a week later",
        ),
    ],
)
async def test_alerts_follow_the_newest_run_of_a_workflow_and_branch(start, channel, events, expected):
    instance = await start(rule("ci", channel))
    for event in events:
        await happen(instance, event)
    assert titles(channel) == expected


@pytest.mark.parametrize("seed", range(4))
async def test_in_any_order_nothing_is_told_twice_and_the_last_word_is_true(start, channel, seed):
    chance = random.Random(seed)
    verdicts = {run_id: chance.choice(["success", "failure"]) for run_id in range(7, 13)}
    events = [
        event
        for run_id, verdict in verdicts.items()
        for event in (run(run_id), job(run_id, 0, verdict), job(run_id, 1, verdict), run(run_id, verdict))
    ]
    # Each event comes twice, and may be overtaken by those of the next two runs.
    arrivals = sorted((place + chance.uniform(0, 10), place) for place in [*range(len(events))] * 2)
    instance = await start(rule("ci", channel))
    for _, place in arrivals:
        await happen(instance, events[place], then_wait=chance.choice([0, 0, 5]))
    await instance.pass_time(5)
    links = [
        received.json["message"].splitlines()[1].replace("#", "").partition(":")[0]
        for received in channel.received
    ]
    numbers = [int(link.removeprefix("Run ")) for link in links]
    assert numbers == sorted(set(numbers))
    assert titles(channel) == [FAILED if verdicts[number] == "failure" else GREEN for number in numbers]
    assert titles(channel)[-1] == (FAILED if verdicts[12] == "failure" else GREEN)
    assert f"{GREEN}{GREEN}" not in "".join(titles(channel))


@pytest.mark.parametrize(
    ("keys", "taken", "left"),
    [
        ({"branches": ["release/*"]}, {"branch": "Release/2"}, {}),
        ({"branches": ["main"]}, {}, {"head": FORK}),
        ({"workflows": ["deploy*"]}, {"workflow": "Deploy site"}, {}),
        ({"resources": ["acme/s*"]}, {}, {"repository": {**SITE, "id": 3, "full_name": "acme/api"}}),
        ({"topics": ["web"]}, {}, {"repository": {"id": 3, "full_name": "acme/api", "topics": ["go"]}}),
        ({"workspace": "web"}, {}, {"repository": {"id": 3, "full_name": "ops/infra"}}),
        ({"ignore_dependabot": True}, {}, {"actor": DEPENDABOT}),
        ({"ignore_dependabot": True}, {}, {"branch": "dependabot/pip/aiohttp"}),
    ],
)
async def test_a_rule_takes_only_what_it_names(start, channel, keys, taken, left):
    teams = '[workspaces.web]\nresources = ["acme/*"]\n[workspaces.all]\n'
    instance = await start(teams + rule("ci", channel, **keys))
    await happen(instance, run(1, "failure", **left), run(2, "success", **left))
    assert titles(channel) == []
    await happen(instance, run(3, "failure", **taken), run(4, "success", **taken))
    assert [received.json["type"] for received in channel.received] == ["failure", "success"]


async def test_a_message_leaves_out_what_is_not_known(start, channel):
    instance = await start(rule("ci", channel))
    await happen(instance, changed(run(1, "failure", actor=None), head_sha=None, display_title=None))
    assert last_text(channel) == f"{FAILED}\nRun #1: https://github.test/runs/1"


async def test_each_rule_hears_only_its_occasions(start, channels):
    bad, good, system = [await channels() for _ in range(3)]
    instance = await start(
        rule("bad", bad, on=["failure"])
        + rule("good", good, on=["recovery"])
        + rule("sys", system, on=["system"])
    )
    await happen(instance, run(1, "failure"), run(2, "success"))
    assert (titles(bad), titles(good), titles(system)) == ([FAILED], [GREEN], [])


async def test_a_mend_by_dependabot_is_told_to_those_who_heard_of_the_failure(start, channel):
    instance = await start(rule("ci", channel, ignore_dependabot=True))
    await happen(instance, run(1, "failure"), run(2, "success", actor=DEPENDABOT))
    assert titles(channel) == [FAILED, GREEN]


async def test_a_job_that_comes_before_its_run_is_judged_by_that_run(start, channel):
    instance = await start(rule("ci", channel, branches=["main"]))
    await happen(instance, job(1), run(1, head=FORK))
    await happen(instance, run(2, "success"))
    assert titles(channel) == []
    assert [one["state"] for one in await instance.items("/alerts")] == ["dropped"]
    await happen(instance, job(3), run(3))
    assert "by ada" in last_text(channel)


@pytest.mark.parametrize(("recovered", "expected"), [("history", []), ("gap", [FAILED])])
async def test_an_import_alerts_no_one_but_a_filled_gap_does(start, channel, clock, recovered, expected):
    instance = await start(rule("ci", channel))
    _, body = instance.signed(run(1, "failure")[1], "workflow_run")
    await instance.core.inbox.accept_recovered(
        Delivery(
            "github", "github", "workflow_run.completed", None, Resource("1", "acme/site"), None, [], body,
            clock.now(), recovered,
        )
    )  # fmt: skip
    await instance.pass_time(5)
    assert (len(await instance.items("/runs")), titles(channel)) == (1, expected)


async def test_a_gitlab_pipeline_that_is_retried_in_place_recovers(start, channel):
    instance = await start(f'[sources.lab]\nprovider = "gitlab"\nsecret = "{SECRET}"\n' + rule("ci", channel))
    failed, allowed = build(1, "failed", finished=5), build(2, "failed", finished=5, allow_failure=True)
    await apply(instance, pipeline("running"), gitlab_job(allowed), source="lab")
    assert await instance.items("/alerts") == []
    await apply(instance, gitlab_job(failed), pipeline("failed", failed, finished=6), source="lab")
    await instance.pass_time(5)
    assert "1 job failed:\n• test: https://gitlab.example.com/acme/lab/-/jobs/1" in last_text(channel)
    await apply(instance, pipeline("success", build(3, "success", finished=20), finished=21), source="lab")
    assert titles(channel) == [
        "acme/lab: Pipeline failed on main",
        "acme/lab: Pipeline is green again on main",
    ]


async def test_a_branch_named_like_a_mention_pings_nobody(start, channel):
    instance = await start(rule("ci", channel))
    await happen(instance, run(1, "failure", branch="<!channel>", workflow="@everyone\nforged line"))
    assert titles(channel) == ["acme/site: @\u200beveryone forged line failed on <\u200b!channel>"]


async def test_a_channel_that_hangs_neither_delays_nor_repeats_the_state_change(start, channels):
    hanging, working, released = await channels(), await channels(), asyncio.Event()

    async def hang(received):
        await released.wait()
        return 500

    hanging.answer = hang
    instance = await start(rule("ci", hanging, working))
    await happen(instance, run(1, "failure"), then_wait=0)
    instance.clock.advance(5)
    await hanging.until(1)
    await instance.send(run(2, "success")[1], "workflow_run")
    await working.until(2)
    released.set()
    await instance.pass_time(60, step=10)
    assert titles(working) == [FAILED, GREEN]
    assert len(hanging.received) > 2
    assert [(one["state"], one["replays"]) for one in await instance.items("/tasks", route="activity")] == [
        ("done", 0)
    ] * 2


async def test_an_alert_survives_a_crash_between_its_commit_and_its_sending(launch, channel):
    process = await launch(rule("ci", channel))
    provider = load_settings(process.folder.settings_file).sources["github"].sender()
    async with aiohttp.ClientSession() as http:
        stream = await http.ws_connect(f"{process.admin}/api/v1/live?type=run", headers=process.authorization)
        event, body = run(1, "failure")
        sample = provider.sample(event, aiohttp.JsonPayload(body).decode().encode(), 0)
        headers = {**sample.headers, **provider.sign(sample.headers, sample.body, 0)}
        await http.post(f"{process.public}/hooks/github", data=sample.body, headers=headers)
        await stream.receive()
        await process.kill()
    assert titles(channel) == []
    survivor = await Instance(process.folder.path, FakeClock(time.time())).start()
    await survivor.pass_time(5)
    await survivor.stop()
    assert titles(channel) == [FAILED]
