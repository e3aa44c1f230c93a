import asyncio

import pytest

from appliance.codeindex import child, indexer
from appliance.model.task import Outcome
from tests.support.code_host import CodeHost
from tests.support.model_server import ModelStandIn


@pytest.fixture
async def hub(clock):
    async with CodeHost(clock) as hub:
        yield hub


@pytest.fixture
async def model(clock):
    async with ModelStandIn(clock) as model:
        yield model


@pytest.fixture
def no_child(monkeypatch):
    """Does the child's work in a thread, which saves starting Python for each push."""

    async def run_in_thread(order, task_id, folder):
        report = await asyncio.to_thread(child.carry_out, order)
        return Outcome(report.verdict, report.reason)

    monkeypatch.setattr(indexer, "run_child", run_in_thread)
