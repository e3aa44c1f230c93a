"""What every provider's reader of CI and pull request events needs."""

from datetime import datetime

from appliance.model.activity import utc
from appliance.model.delivery import Delivery, Resource
from appliance.model.documents import Unreadable


def first_time(*times: datetime | None) -> datetime:
    for time in times:
        if known := utc(time):
            return known
    raise Unreadable("the body does not say when this happened")


def repository_of(delivery: Delivery) -> Resource:
    if delivery.resource is None:
        raise Unreadable("the body names no repository")
    return delivery.resource
