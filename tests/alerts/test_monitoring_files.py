import re

import yaml

from tests.support.process import ROOT

DOCS = (ROOT / "docs" / "monitoring.md").read_text()
RULES = (ROOT / "monitoring" / "rules.yml").read_text()


async def test_the_docs_list_every_metric_and_the_rules_and_dashboard_use_no_other(start):
    exposition = await (await (await start()).call("GET", "/metrics")).text()
    served = set(re.findall(r"^# TYPE hookstead_(\w+)", exposition, re.MULTILINE))
    listed = set(re.findall(r"^\| `(\w+)` \|", DOCS.partition("## Metrics")[2], re.MULTILINE))
    assert listed == {name for name in served if not name.startswith("process_")}
    dashboard = (ROOT / "monitoring" / "dashboard.json").read_text()
    assert {
        name.removesuffix("_bucket") for name in re.findall(r"hookstead_(\w+)", RULES + dashboard)
    } <= served


def test_every_rule_links_to_its_runbook_entry():
    for rule in yaml.safe_load(RULES)["groups"][0]["rules"]:
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{rule['alert'].lower()}"
        assert f"\n### {rule['alert']}\n" in DOCS
