"""The alert rules under promtool, and the rules and dashboard against a Prometheus that scrapes Hookstead."""

import asyncio
import json
import re
import subprocess

import aiohttp
import pytest
import yaml

from appliance.model.clock import Clock
from tests.support.process import ROOT, free_port

RULES = ROOT / "monitoring" / "rules.yml"
EXPRESSIONS = {
    rule["alert"]: rule["expr"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
}

FAILED = 'hookstead_deliveries_total{source="github",outcome="failed"}'
STORED = 'hookstead_deliveries_total{source="github",outcome="stored"}'
BUSY = 'hookstead_refusals_total{source="github",reason="busy"}'
FORGED = 'hookstead_refusals_total{source="github",reason="signature"}'
JOB_FAILURES = 'hookstead_job_failures_total{job_name="backup"}'
JOB_SUCCESS = 'hookstead_job_last_success_timestamp_seconds{job_name="backup"}'
RETRIES = 'hookstead_retries_total{route="app"}'
STILL, RISING, ONCE = "0x60", "0+1x60", "0 0 1x58"


def accepts(within_half_a_second):
    bucket = 'hookstead_accept_seconds_bucket{{le="{}"}}'.format
    return {
        bucket("0.5"): f"0+{within_half_a_second}x60",
        bucket("2.0"): "0+1000x60",
        bucket("+Inf"): "0+1000x60",
    }


# An hour of samples, a minute apart, and the first and last minute in which the one alert fires.
STORIES = [
    ({'up{job="hookstead"}': "1x9 0x4 1x50"}, "HooksteadDown", 12, 14),
    ({'up{job="hookstead"}': "1x9 0 1x50", 'up{job="other"}': STILL}, None, None, None),
    ({FAILED: ONCE, BUSY: ONCE}, "HooksteadStoreFailing", 2, 6),
    ({FAILED: RISING, BUSY: RISING}, "HooksteadStoreFailing", 1, 60),
    ({FAILED: STILL, BUSY: RISING}, "HooksteadReceiverBusy", 11, 60),
    ({FAILED: STILL, BUSY: ONCE}, None, None, None),
    (accepts(900), "HooksteadSlowToAccept", 11, 60),
    (accepts(999), None, None, None),
    ({FORGED: RISING, STORED: STILL}, "HooksteadSignaturesRefused", 11, 60),
    ({FORGED: RISING, STORED: RISING}, None, None, None),
    ({FORGED: ONCE, STORED: STILL}, None, None, None),
    ({'hookstead_oldest_due_seconds{route="app"}': "0+60x20 0x40"}, "HooksteadOldDueWork", 8, 20),
    ({'hookstead_oldest_due_seconds{route="sync"}': "6000+60x60"}, "HooksteadOldDueWork", 23, 60),
    ({'hookstead_oldest_paused_seconds{route="app"}': "3000+60x60"}, "HooksteadLongPause", 11, 60),
    ({'hookstead_backlog{route="app",state="dead"}': "0 2x29 0x30"}, "HooksteadDeadLetters", 1, 30),
    ({'hookstead_backlog{route="app",state="queued"}': RISING}, None, None, None),
    ({RETRIES: " ".join(f"{count}x4" for count in range(13))}, "HooksteadLastingRetries", 35, 60),
    ({RETRIES: "0+1x10 10x50"}, None, None, None),
    ({JOB_FAILURES: "0 1x9 2x9 3x9 4x9 5x9 6x9"}, "HooksteadJobFailing", 16, 60),
    ({JOB_FAILURES: ONCE, JOB_SUCCESS: "-9999x11 720x48"}, None, None, None),
    (
        {'hookstead_unrecovered_deliveries{source="github"}': "0 3x59"},
        "HooksteadUnrecoveredDeliveries",
        6,
        60,
    ),
    ({"hookstead_disk_free_bytes": "1e9x9 4e8x50"}, "HooksteadDiskLow", 15, 60),
    (
        {"hookstead_disk_free_bytes": "1e9x60", "hookstead_removed_early_total": ONCE},
        "HooksteadDiskLow",
        7,
        60,
    ),
]


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid_and_each_has_a_story():
    promtool("check", "rules", RULES)
    assert {alert for _, alert, _, _ in STORIES} == {*EXPRESSIONS, None}


@pytest.mark.parametrize(("series", "alert", "first", "last"), STORIES)
def test_a_rule_fires_for_its_trouble_and_only_while_it_lasts(tmp_path, series, alert, first, last):
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
    story = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": firing if alert and first <= minute <= last else [],
            }
            for minute in range(61)
            # Prometheus 2 and 3 differ on whether a window includes its oldest sample.
            if minute != last
        ],
    }
    file = tmp_path / "story.yml"
    file.write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "evaluation_interval": "1m", "tests": [story]})
    )
    promtool("test", "rules", file)


async def test_prometheus_set_up_as_the_docs_say_answers_every_panel_and_fires(start, tmp_path):
    instance = await start('[routes.deploy]\nsources = ["github"]\ncommand = ["false"]', clock=Clock())
    await instance.send()
    await instance.idle()
    (tmp_path / "hookstead.token").write_text(
        (await instance.post("/tokens", name="p", metrics=True))["token"]
    )
    (tmp_path / "rules.yml").write_text(RULES.read_text())
    address, port = instance.urls.admin.removeprefix("http://"), free_port()
    documented = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "monitoring.md").read_text(), re.DOTALL)[1]
    quick = "global: {scrape_interval: 200ms, evaluation_interval: 200ms}\n"
    (tmp_path / "prometheus.yml").write_text(quick + documented.replace("127.0.0.1:8081", address))
    panels = json.loads((ROOT / "monitoring" / "dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$instance", address).replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    ]
    queries += ['ALERTS{alertname="HooksteadDeadLetters",route="deploy",alertstate="firing"}']

    async def has_answer(query):
        try:
            async with instance.http.get(
                f"http://127.0.0.1:{port}/api/v1/query", params={"query": query}
            ) as reply:
                assert reply.status in (200, 503), await reply.text()
                return reply.ok and (await reply.json())["data"]["result"]
        except aiohttp.ClientConnectionError:
            return False

    prometheus = await asyncio.create_subprocess_exec(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
        cwd=tmp_path,
    )
    try:
        for _ in range(100):
            if not (queries := [query for query in queries if not await has_answer(query)]):
                break
            await asyncio.sleep(0.3)
    finally:
        prometheus.kill()
        await prometheus.wait()
    assert queries == []
