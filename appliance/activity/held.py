"""What is already held, for those who ask the providers' APIs for the rest."""

from collections.abc import Sequence

import apsw

from appliance.activity.applying import read_facts
from appliance.activity.repositories import find_repositories
from appliance.activity.tables import TABLES
from appliance.activity.versions import is_ahead, snapshot
from appliance.model.delivery import Delivery
from appliance.model.documents import Unreadable
from appliance.store.rows import fetch_json


def are_news(db: apsw.Connection, deliveries: Sequence[Delivery]) -> list[bool]:
    """For each, whether applying it would move something forward. One that cannot be read would not."""
    news = [False] * len(deliveries)
    offered = []
    for place, delivery in enumerate(deliveries):
        try:
            facts = read_facts(delivery)
            offered.append((place, facts.repository, list(map(snapshot, facts.items))))
        except Unreadable:
            continue
    known = find_repositories(db, {(said.source, said.key) for _, said, _ in offered})
    asked = []
    for place, said, snapshots in offered:
        if found := known.get((said.source, said.key)):
            news[place] = (
                not snapshots and deliveries[place].event.startswith("repository") and said != found[1]
            )
            asked += [(place, found[0], new) for new in snapshots]
        else:
            news[place] = True
    for kind, table in TABLES.items():
        if alike := [one for one in asked if one[2].item.kind == kind]:
            versions = table.versions(db, (table.key_of(row_id, new.item) for _, row_id, new in alike))
            for (place, _, new), held in zip(alike, versions, strict=True):
                news[place] |= held is None or is_ahead(new.version, held[1])
    return news


def unfinished_runs(
    db: apsw.Connection, source: str, key: str, since: float, until: float, limit: int = 200
) -> list[tuple[str, int]]:
    """The id and attempt of a repository's runs that are unfinished or have such a job, newest first."""
    sql = """WITH wanted AS (SELECT id FROM repositories WHERE source = :source AND key = :key)
    SELECT json_group_array(json_array(id, attempt)) FROM (
        SELECT id, attempt FROM (
            SELECT id, attempt, started_at AS time FROM runs
            WHERE status != 'completed' AND repository IN wanted AND time BETWEEN :since AND :until
            UNION ALL
            SELECT run_id, attempt, created_at AS time FROM jobs INDEXED BY jobs_unfinished
            WHERE status != 'completed' AND repository IN wanted AND time BETWEEN :since AND :until
        ) GROUP BY id, attempt ORDER BY max(time) DESC LIMIT :limit
    )"""
    values = {"source": source, "key": key, "since": since, "until": until, "limit": limit}
    return [(run_id, attempt) for run_id, attempt in fetch_json(db, sql, values)]
