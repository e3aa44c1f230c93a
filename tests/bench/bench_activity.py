"""Lists and insights with 1,000,000 jobs stored: 200,000 runs of 200 repositories, over 400 days."""

import asyncio
import time
from functools import partial

from appliance.activity.tables import JOBS
from appliance.model.activity import Job, Step
from appliance.model.clock import moment
from appliance.model.units import DAY
from appliance.store.connection import open_writer
from tests.bench.contenders import fetch
from tests.bench.report import figure, median_milliseconds
from tests.support.process import Process

RUNS, JOBS_A_RUN, REPOSITORIES, DAYS = 200_000, 5, 200, 399

# Rows are made in SQL, since twelve million deliveries would take an hour. `dice` is a hash of the
# run's number. One run in 8 fails, and a quarter of those pass on a second attempt.
_FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :repositories)
INSERT INTO repositories
SELECT n, 'github', n, 'acme/service-' || n, '', 'main', '[]', 0, 0, 0, 0, 0 FROM numbers;

CREATE TEMP TABLE plan AS
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < :runs - 1),
rolled AS (
    SELECT n, n % 32 = 1 AS is_rerun, ((n - (n % 32 = 1)) * 2654435761 % 4294967291) AS dice FROM numbers
)
SELECT n, dice, 20000000000 + n - is_rerun AS run_id, 1 + is_rerun AS attempt, n % 8 = 0 AS fails,
    1 + dice % :repositories AS repository, 'Workflow ' || (dice / 1000 % 3) AS workflow,
    iif(dice / 5000 % 2, 'main', 'change-' || (n / 5000) || '-' || (dice / 7 % 3)) AS branch,
    printf('%08x%032x', dice, dice) AS sha, :since + n * :seconds / :runs AS at
FROM rolled;

INSERT INTO runs SELECT
    repository, '', run_id, 'https://github.com/acme/service/actions/runs/' || run_id, attempt, n, workflow,
    workflow, 'Speed up the search index', 'push', branch, sha, NULL, NULL, 'dev-' || (dice % 12), dice % 12,
    'completed', iif(fails, 'failure', 'success'), at, at, at + 90 + dice % 600, at + 90 + dice % 600
FROM plan;

INSERT INTO jobs SELECT
    repository, '', 50000000000 + n * 10 + value,
    'https://github.com/acme/service/actions/runs/' || run_id || '/job/' || (50000000000 + n * 10 + value),
    run_id, attempt, 'test (' || value || ')', workflow, branch, sha, 'completed',
    iif(fails AND value = dice % 5, 'failure', 'success'), 'GitHub Actions 12', '["ubuntu-latest"]',
    at, at + dice % (20 + value), at + 30 + value * 10 + dice % 600, :steps
FROM plan CROSS JOIN json_each(:jobs);

INSERT INTO pull_requests SELECT
    repository, '', run_id, 'https://github.com/acme/service/pull/' || n, n, 'Speed up the search index',
    iif(dice % 9, 'merged', 'closed'), 0, 'dev-' || (dice % 12), dice % 12, '["enhancement"]', branch, 'main',
    sha, dice % 400, dice % 90, 1 + dice % 9, at - dice % 200000, at, at, iif(dice % 9, at, NULL)
FROM plan WHERE n % 8 = 2;

INSERT INTO reviews SELECT
    repository, '', id, url, number, 'approved', 'reviewer', '99', sha, (created_at + updated_at) / 2
FROM pull_requests;
"""

LISTS = (
    "runs",
    "runs?resource=acme/service-7",
    "runs?branch=main&conclusion=failure",
    "runs?branch=no-such-branch",
    "jobs",
    "jobs?resource=acme/service-7",
    "jobs?conclusion=failure",
    "jobs?conclusion=timed_out",
    "jobs?status=in_progress",
    "jobs?run_id=20000100000",
    "jobs?cursor={halfway}",
    "pull-requests",
    "pull-requests?state=open",
    "reviews",
)
INSIGHTS = (
    "insights",
    "insights?by=branch",
    "insights?since=90d&by=workflow",
    "insights?since=400d&resource=acme/service-7",
    "insights?since=400d",
)


def fill(database, since, repositories=REPOSITORIES):
    now = moment(int(since))
    steps = [Step(number, "Install dependencies", "completed", "success", now, now) for number in range(8)]
    job = Job(id="", run_id="", name="", status="", created_at=now, steps=steps)
    values = {
        "repositories": repositories, "runs": RUNS, "jobs": str(list(range(JOBS_A_RUN))), "since": int(since),
        "seconds": DAYS * DAY, "steps": JOBS.row(job)[-1],
    }  # fmt: skip
    db = open_writer(database)
    db.pragma("journal_mode", "off")
    db.pragma("cache_size", -200_000)
    with db:
        db.execute(_FILL, values).fetchall()
    db.close()


async def run(scratch):
    process = Process(scratch / "data")
    since = time.time() - DAYS * DAY - 1000
    try:
        await (await process.start()).stop()
        await asyncio.to_thread(fill, process.folder.database, since)
        figure("Database with 1,000,000 jobs", process.folder.database.stat().st_size / 1e6, "MB")
        await process.start()
        for paths, limit in ((LISTS, 50), (INSIGHTS, 300)):
            for path in paths:
                url = f"{process.admin}/api/v1/{path.format(halfway=f'{since + DAYS * DAY / 2:.0f}-1')}"
                took = await median_milliseconds(partial(fetch, url, headers=process.authorization))
                figure(f"GET /{path}", took, "ms", under=limit)
    finally:
        await process.kill()
