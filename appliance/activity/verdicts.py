"""Where each reviewer of a pull request stands."""

from collections.abc import Sequence

import apsw

from appliance.activity.lists import ReviewQuery, list_reviews
from appliance.model.activity import PullRequest
from appliance.model.scope import Sight


def verdicts(db: apsw.Connection, sight: Sight, pull_requests: Sequence[PullRequest]) -> list[dict[str, str]]:
    """For each pull request, its reviewers' latest states. A comment does not undo an approval."""
    found = []
    for one in pull_requests:
        query = ReviewQuery(source=one.source, resource=one.resource, pull_request=max(one.number, 1))
        states: dict[str, str] = {}
        for review in reversed(list_reviews(db, sight, query).items):
            reviewer = review.author or "someone"
            if review.state != "commented" or reviewer not in states:
                states[reviewer] = review.state
        found.append(states)
    return found
