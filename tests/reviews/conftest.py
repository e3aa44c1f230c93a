import pytest

from tests.codeindex.conftest import hub, model, no_child  # noqa: F401

BASE = {"shop/cart.py": "def total(items):\n    return sum(items)\n"}
BUGGY = {"shop/cart.py": "def total(items):\n    mean = sum(items) / 0  # BUG\n    return sum(items)\n"}
NO_INDEX = "[index]\nresources = []\n"


@pytest.fixture
def site(hub):  # noqa: F811
    return hub.add_repository("acme/site", BASE)


@pytest.fixture
def reviewing(start, hub, model, site):  # noqa: F811
    """Starts a Hookstead that reviews acme/*. Its `settings` gives the text for other choices."""

    def settings(reviews="", of_model="", more=NO_INDEX, app=True):
        return (
            f'{hub.source(app)}{model.settings(of_model)}[reviews]\nresources = ["acme/*"]\n{reviews}\n{more}'
        )

    async def reviewing(*choices, **named):
        return await start(settings(*choices, **named))

    reviewing.settings = settings
    return reviewing


async def tell(instance, event):
    """Send a pull request's or a comment's event, and give the runs, oldest first, once all is quiet."""
    await instance.send(event, "issue_comment" if "comment" in event else "pull_request")
    return await runs_of(instance)


async def runs_of(instance):
    await instance.idle()
    return (await instance.items("/review-runs"))[::-1]


def states(runs):
    return [run["state"] for run in runs]
