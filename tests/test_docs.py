"""The manual names everything that users can set, call or watch, and its links and examples work."""

import re
import tomllib

import pytest
from msgspec import inspect

from appliance.cli.main import COMMANDS
from appliance.config.settings import Settings
from tests.support.process import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def undocumented(names):
    return " ".join(
        sorted(name for name in names if not re.search(rf"(?<![a-z]){re.escape(name)}(?![a-z])", MANUAL))
    )


def keys_of(kind):
    match kind:
        case inspect.StructType(fields=fields):
            return {key for field in fields for key in (field.encode_name, *keys_of(field.type))}
        case inspect.UnionType(types=choices):
            return {key for choice in choices for key in keys_of(choice)}
        case inspect.DictType(value_type=value):
            return keys_of(value)
    return set()


def test_every_setting_and_command_is_named():
    assert undocumented(keys_of(inspect.type_info(Settings)) | COMMANDS.keys()) == ""


async def test_every_endpoint_metric_and_job_is_named(start):
    core = (await start()).core
    metrics = {family.name.removeprefix("hookstead_") for family in core.metrics.registry.collect()}
    names = {name for name in metrics if not name.startswith("process_")}
    names |= {re.split(r"/{\w+}", endpoint.path)[-1] or endpoint.path for endpoint in core.api.endpoints}
    assert undocumented(names | {job.name for job in core.scheduler.statuses()}) == ""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_parse(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
    for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        assert tomllib.loads(example)
