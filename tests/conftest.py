import pytest
import structlog
from hypothesis import settings

from tests.support.clock import FakeClock
from tests.support.destination import Destination
from tests.support.instance import Instance
from tests.support.process import Process

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
structlog.configure(
    processors=[
        structlog.processors.format_exc_info,
        structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback),
    ]
)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def start(tmp_path, clock):
    """Starts a Hookstead in this event loop, with these settings added to the defaults."""
    started = []

    async def start(settings="", clock=clock):
        started.append(Instance(tmp_path / f"data{len(started) or ''}", clock))
        return await started[-1].start(settings)

    yield start
    for instance in started:
        await instance.stop()


@pytest.fixture
async def launch(tmp_path):
    """Starts a Hookstead process, on the real clock."""
    launched = []

    async def launch(settings="", **options):
        launched.append(Process(tmp_path / f"process{len(launched) or ''}", settings))
        return await launched[-1].start(**options)

    yield launch
    for process in launched:
        await process.kill()


@pytest.fixture
async def destination():
    destination = await Destination().start()
    yield destination
    await destination.stop()
