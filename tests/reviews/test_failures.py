import asyncio
import json

import pytest
from aiohttp import web

from tests.reviews.conftest import BUGGY, runs_of, states, tell
from tests.reviews.test_runs import long_file
from tests.support.model_server import completion, finding, flag_bugs
from tests.support.stand_in import Refuse, answer

GOOD = json.dumps({"summary": "Fine.", "findings": [finding("shop/cart.py", "2")]})


@pytest.mark.parametrize(
    ("reply", "calls", "reason"),
    [
        (lambda: completion("Looks good to me!"), 4, "the model's reply is malformed"),
        (lambda: completion({"findings": "none"}), 4, "the model's reply is malformed: Expected `array`"),
        (lambda: completion(GOOD[:40], "length"), 4, "it was cut off at 2,048 tokens"),
        (lambda: web.Response(text="<html>"), 4, "the model server's reply is malformed"),
        (lambda: completion(None, refusal="I cannot help."), 1, "the model refused: I cannot help."),
        (lambda: answer({"error": {"message": "Bad key sk-123"}}, 401), 1, "answered 401: Bad key <key>"),
        (lambda: web.Response(status=307, headers={"Location": "/v1/embeddings"}), 1, "answered 307"),
    ],
)
async def test_a_reply_of_no_use_ends_in_a_failed_run(reviewing, hub, site, model, reply, calls, reason):
    instance, pull = await reviewing(of_model='key = "sk-123"'), hub.open_pull(site, BUGGY)
    model.answer = lambda asked: reply()
    await tell(instance, hub.pull_event(pull))
    await instance.pass_time(40, step=10)
    [run] = await runs_of(instance)
    assert (run["state"], len(model.asked), pull.reviews) == ("failed", calls, [])
    assert reason in run["reason"]


@pytest.mark.parametrize("content", [f"```json\n{GOOD}\n```", f"<think>{{hm}}</think>\n{GOOD}"])
async def test_a_wrapped_reply_is_read(reviewing, hub, site, model, content):
    model.answer = lambda asked: completion(content)
    [run] = await tell(await reviewing(), hub.pull_event(hub.open_pull(site, BUGGY)))
    assert (run["state"], run["comments"]) == ("posted", 1)


async def test_a_reasoning_model_is_asked_in_its_own_words(reviewing, hub, site, model):
    refusal = {
        "error": {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}
    }
    model.answer = lambda asked: answer(refusal, 400) if "max_tokens" in asked else flag_bugs(asked)
    assert states(await tell(await reviewing(), hub.pull_event(hub.open_pull(site, BUGGY)))) == ["posted"]


async def test_a_slow_model_is_given_up_on(reviewing, hub, site, model, clock):
    instance = await reviewing(of_model='timeout = "30s"')
    model.answer = lambda asked: asyncio.Event().wait()
    await instance.send(hub.pull_event(hub.open_pull(site, BUGGY)), "pull_request")
    for _ in range(4):
        await model.was_asked.wait()
        model.was_asked.clear()
        assert states(await instance.items("/review-runs")) == ["running"]
        clock.advance(30)
        await instance.idle()
        clock.advance(20)
    [run] = await runs_of(instance)
    assert (run["state"], run["reason"]) == (
        "failed",
        "the model gave no reply within 30 s, after 4 attempts",
    )


async def test_a_busy_model_server_costs_no_attempts(reviewing, hub, site, model):
    instance = await reviewing()
    model.answer = lambda asked: web.Response(status=503, headers={"Retry-After": "60"})
    await tell(instance, hub.pull_event(hub.open_pull(site, BUGGY)))
    await instance.pass_time(360, step=60)
    [run] = await runs_of(instance)
    assert (run["state"], len(model.asked)) == ("queued", 7)
    model.answer = flag_bugs
    await instance.pass_time(60)
    assert states(await runs_of(instance)) == ["posted"]


async def test_a_new_push_does_not_wait_behind_a_run_that_is_waiting_to_retry(reviewing, hub, site, model):
    instance, pull = await reviewing(), hub.open_pull(site, BUGGY)
    model.answer = lambda asked: web.Response(status=429, headers={"Retry-After": "3000"})
    await tell(instance, hub.pull_event(pull))
    model.answer = flag_bugs
    assert states(await tell(instance, hub.push_to(pull, BUGGY))) == ["superseded", "posted"]


@pytest.mark.parametrize("again", ["replay", "comment"])
async def test_a_failed_run_goes_on_from_the_calls_that_it_paid_for(reviewing, hub, site, model, again):
    instance = await reviewing(of_model="context_tokens = 4096")
    pull = hub.open_pull(site, {name + ".py": long_file(name) for name in "ab"})
    model.answer = lambda asked: web.Response(status=400) if len(model.asked) == 2 else flag_bugs(asked)
    [run] = await tell(instance, hub.pull_event(pull))
    assert run["state"] == "failed"
    await instance.core.inbox.set_paused("route", "review-runs", True)
    if again == "replay":
        await instance.post("/tasks/replay", ids=[run["task_id"]])
    else:
        await tell(instance, hub.comment_event(pull))
    assert states(await runs_of(instance)) == ["queued"]
    await instance.core.inbox.set_paused("route", "review-runs", False)
    assert states(await runs_of(instance)) == ["posted"]
    assert model.prompts().count(model.prompts()[0]) == 1
    assert len(pull.reviews[0]["comments"]) == 2


def lose_reply_once(hub, ending):
    async def lose(request):
        if request.path.endswith(ending):
            hub.after_write = None
            raise Refuse(502, "Bad Gateway")

    hub.after_write = lose


@pytest.mark.parametrize("ending", ["/reviews", "/check-runs"])
async def test_a_lost_reply_posts_nothing_twice(reviewing, hub, site, model, ending):
    instance, pull = await reviewing(), hub.open_pull(site, BUGGY)
    pull.reviews += [{"body": "<!-- hookstead-review someone's guess -->"}] * 150
    lose_reply_once(hub, ending)
    assert states(await tell(instance, hub.pull_event(pull))) == ["queued"]
    await instance.pass_time(5)
    assert states(await runs_of(instance)) == ["posted"]
    assert (len(pull.reviews), len(hub.checks), len(model.asked)) == (151, 1, 1)


async def test_a_review_that_github_is_still_taking_is_waited_for(reviewing, hub, site):
    instance, pull = await reviewing(), hub.open_pull(site, BUGGY)
    lose_reply_once(hub, "/reviews")
    await tell(instance, hub.pull_event(pull))
    in_flight = pull.reviews.pop()
    await instance.pass_time(9, step=3)
    pull.reviews.append(in_flight)
    await instance.pass_time(4)
    assert (states(await runs_of(instance)), pull.reviews) == (["posted"], [in_flight])


async def test_a_push_after_a_lost_reply_does_not_repeat_its_findings(reviewing, hub, site):
    instance, pull = await reviewing(), hub.open_pull(site, BUGGY)
    lose_reply_once(hub, "/reviews")
    await tell(instance, hub.pull_event(pull))
    await tell(instance, hub.push_to(pull, BUGGY))
    await instance.pass_time(5)
    assert [len(review["comments"]) for review in pull.reviews] == [1, 0]


async def test_a_database_from_before_the_review_does_not_post_it_again(reviewing, hub, site, model):
    pull = hub.open_pull(site, BUGGY)
    for _ in range(2):
        assert states(await tell(await reviewing(), hub.pull_event(pull))) == ["posted"]
    assert (len(pull.reviews), len(hub.checks), len(model.asked)) == (1, 1, 1)


async def test_comments_that_github_cannot_place_go_in_the_summary(reviewing, hub, site, model):
    instance, pull = await reviewing(), hub.open_pull(site, BUGGY)
    model.answer = lambda asked: pull.files.clear() or flag_bugs(asked)
    await tell(instance, hub.pull_event(pull))
    [review] = pull.reviews
    assert "In `shop/cart.py`, line 2. **High:** This divides by zero." in review["body"]


@pytest.mark.parametrize(("ending", "state"), [("/reviews", "failed"), ("/check-runs", "posted")])
async def test_a_missing_permission_is_named(reviewing, hub, site, ending, state):
    refusal = {"message": "Resource not accessible by integration"}
    hub.interfere = lambda r: answer(refusal, 403) if r.method == "POST" and r.path.endswith(ending) else None
    [run] = await tell(await reviewing(), hub.pull_event(hub.open_pull(site, BUGGY)))
    assert run["state"] == state
    assert refusal["message"] in run["reason"]
