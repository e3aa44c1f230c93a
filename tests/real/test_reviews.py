"""Reviews and the index in a real process, with the real git, killed at each step."""

import asyncio
import os

import aiohttp
import psutil
import pytest

from appliance.model.clock import Clock
from tests.reviews.test_runs import long_file
from tests.support import small_models
from tests.support.code_host import CodeHost, WorkTree, send_to
from tests.support.model_server import ModelStandIn
from tests.support.stand_in import Refuse

REVIEWS = '[reviews]\nresources = ["acme/*"]\n'
FILES = {
    "REVIEW.md": "Money is counted in cents.\n",
    "shop/tax.py": "def tax_rate(region):\n    return RATES[region]\n",
    "shop/cart.py": "def total(items):\n    return sum(item.price for item in items)\n",
    "web/login.py": "def check_password(user, password):\n    return hasher.verify(user.hash, password)\n",
}


@pytest.fixture
async def hub():
    async with CodeHost(Clock()) as hub:
        yield hub


@pytest.fixture
async def model():
    async with ModelStandIn(Clock()) as model:
        yield model


@pytest.fixture
def tree(hub, tmp_path):
    tree = WorkTree(hub, tmp_path / "tree")
    tree.commit(FILES)
    return tree


async def until(process, path, is_ready=bool, seconds=60, **query):
    """The items of a list, once they are ready."""
    url = f"{process.admin}/api/v1{path}"
    async with asyncio.timeout(seconds):
        while True:
            async with aiohttp.request("GET", url, params=query, headers=process.authorization) as reply:
                if is_ready(items := (await reply.json())["items"]):
                    return items
            await asyncio.sleep(0.05)


def have_ended(runs):
    return runs and all(run["ended_at"] for run in runs)


class Killer:
    """Kills the process at the nth request that it is shown, before that is answered."""

    def __init__(self, process, nth):
        self.process, self.left, self.killed_at = process, nth, asyncio.Future()

    async def __call__(self, request):
        if "/pulls/" in request.path or request.path.endswith(("/completions", "REVIEW.md", "/check-runs")):
            self.left -= 1
            if self.left == 0:
                self.killed_at.set_result(asyncio.ensure_future(self.process.kill()))
                self.step = f"{request.method} {request.path.rpartition('/')[2]}"
                await asyncio.shield(self.killed_at.result())
                raise Refuse(502)


# Each request of a run. A write is shown twice: before it takes effect, and after.
STEPS = [
    "GET reviews", "GET 1", "GET files", "GET REVIEW.md", "POST completions", "POST completions", "GET 1",
    "POST reviews", "POST reviews", "POST check-runs", "POST check-runs",
]  # fmt: skip


@pytest.mark.parametrize("step", range(len(STEPS) + 1), ids=["accepted", *STEPS])
async def test_a_run_killed_at_each_step_ends_with_exactly_one_review(launch, hub, model, tree, step):
    process = await launch(hub.source() + model.settings("context_tokens = 4096") + REVIEWS)
    await until(process, "/code/search", q="tax_rate")
    changes = {"a.py": "rate = tax_rate(1)\n" + long_file("a"), "b.py": long_file("b")}
    pull = hub.open_pull(tree.repository, changes)
    killer = hub.interfere = hub.after_write = model.interfere = Killer(process, step)
    await send_to(process, hub.pull_event(pull), "pull_request")
    if step:
        await (await killer.killed_at)
        assert killer.step == STEPS[step - 1]
    await process.kill()
    await process.start()

    [run] = await until(process, "/review-runs", have_ended)
    [review], [check] = pull.reviews, hub.checks
    assert (run["state"], run["url"], check["head_sha"]) == ("posted", review["html_url"], pull.head)
    assert [(comment["path"], comment["line"]) for comment in review["comments"]] == [
        ("a.py", 152),
        ("b.py", 151),
    ]
    assert len(model.asked) == run["calls"] == 2 or not step
    assert "RATES[region]" in model.prompts()[0]
    assert not [call for call in hub.calls if call.status == 422]


async def test_the_real_git_is_asked_only_for_what_changed(launch, hub, tree):
    noise = {f"data/{number}.txt": os.urandom(1000).hex("\n", 30) for number in range(210)}
    tree.commit(noise | {"huge.txt": os.urandom(2**20).hex("\n", 30)})
    process = await launch(hub.source() + '[index]\nresources = ["acme/*"]')
    await until(process, "/code/search", q="tax_rate")
    assert sum(hub.packs) < 500_000

    async def push(event, query):
        hub.packs.clear()
        await send_to(process, event, "push")
        hits = await until(process, "/code/search", q=query)
        assert sum(hub.packs) < 10_000
        return [hit["path"] for hit in hits]

    assert await push(tree.commit({"shop/tax.py": "def levy(): pass\n"}), "levy") == ["shop/tax.py"]
    tree.git("mv", "web", "portal")
    assert await push(tree.commit({}), "portal") == ["portal/login.py"]
    tree.git("reset", "--hard", "HEAD~2")
    assert await push(tree.commit({"rewritten.py": "x"}), "rewritten") == ["rewritten.py"]
    await until(process, "/code/search", lambda hits: not hits, q="levy portal")
    status, printed = await process.cli("search")
    assert (status, printed.split()[8]) == (0, "acme/site")


async def test_a_child_that_outlives_a_killed_server_is_ended_and_its_work_done_again(launch, hub, tree):
    fetching, may_go_on = asyncio.Event(), asyncio.Event()

    async def hold_fetch(request):
        if ".git/" in request.path:
            fetching.set()
            await may_go_on.wait()

    hub.interfere = hold_fetch
    process = await launch(hub.source() + '[index]\nresources = ["acme/*"]')
    await fetching.wait()
    children = psutil.Process(process.pid).children(recursive=True)
    [child] = [one for one in children if "HOOKSTEAD_TASK" in one.environ()]
    await process.kill()
    hub.interfere = lambda request: None
    await process.start()
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    await until(process, "/code/search", q="tax_rate")
    may_go_on.set()


async def test_vectors_work_in_this_build(launch, hub, model, tree):
    process = await launch(hub.source() + model.settings('embeddings = "small"') + REVIEWS)
    await until(process, "/code/repositories", lambda found: found and found[0]["vectors"] == len(FILES))
    assert (await until(process, "/code/search", q="owed"))[0]["path"] == "shop/cart.py"


@pytest.mark.skipif(
    not small_models.PYTHON, reason="opt in with HOOKSTEAD_MODELS_PYTHON; see docs/reviews.md"
)
@pytest.mark.timeout(900)
async def test_with_real_small_models(launch, hub, tree):
    """This shows that the parts fit together. It says nothing of the quality of a review."""
    async with small_models.embeddings_server() as embeddings_url, small_models.chat_server() as chat_url:
        process = await launch(
            f'{hub.source()}{REVIEWS}[model]\nurl = "{chat_url}"\nname = "SmolLM2-135M-Instruct"\n'
            f'context_tokens = {small_models.CONTEXT_TOKENS}\nembeddings_url = "{embeddings_url}"\n'
            'embeddings = "all-MiniLM-L6-v2"\n'
        )
        await until(process, "/code/repositories", lambda found: found and found[0]["vectors"] == len(FILES))
        # No file has any of these words.
        for question, path in (("authenticate credentials", "web/login.py"), ("basket cost", "shop/cart.py")):
            assert (await until(process, "/code/search", q=question))[0]["path"] == path

        buggy = "def total(items):\n    return sum(item.price for item in items) * tax_rate(None) / 0\n"
        pull = hub.open_pull(tree.repository, {"shop/cart.py": buggy}, title="Add tax to the total")
        await send_to(process, hub.pull_event(pull), "pull_request")
        [run] = await until(process, "/review-runs", have_ended, seconds=800)

    assert (run["state"], len(pull.reviews), len(hub.checks)) == ("posted", 1, 1), run["reason"]
    assert run["prompt_tokens"] > 200
    assert run["completion_tokens"] > 5
    assert not [call for call in hub.calls if call.status == 422]
