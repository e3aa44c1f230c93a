"""What every provider's reader of CI and pull request events needs."""

from datetime import datetime

from appliance.model.activity import utc
from appliance.model.clock import moment
from appliance.model.delivery import Delivery, Resource
from appliance.model.documents import Unreadable


def first_time(*times: datetime | None, otherwise: Delivery) -> datetime:
    """The first of these that is known. If none is, the delivery's arrival stands in."""
    for time in times:
        if known := utc(time):
            return known
    return moment(int(otherwise.received_at))


def repository_of(delivery: Delivery) -> Resource:
    if delivery.resource is None:
        raise Unreadable("the body names no repository")
    return delivery.resource
