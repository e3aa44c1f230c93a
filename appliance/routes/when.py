"""A route's `when`, applied in the worker so that it can never slow or fail an answer."""

import asyncio

from appliance.config.condition import Condition
from appliance.model.delivery import Delivery
from appliance.model.documents import ANY_JSON, SMALL_BODY_BYTES, read_document
from appliance.model.task import Claim
from appliance.model.text import one_line


def why_filtered(condition: Condition, delivery: Delivery) -> str | None:
    try:
        if condition.holds(read_document(delivery.document(), ANY_JSON)):
            return None
    except Exception as error:
        # JMESPath lets through whatever Python raises on an odd value.
        return f"filtered: `when` cannot be applied: {one_line(str(error))}"
    return f"filtered: {one_line(condition.text)} is not true"


class When:
    def __init__(self, condition: Condition) -> None:
        self._condition = condition

    async def __call__(self, claim: Claim) -> str | None:
        assert claim.delivery
        if claim.size <= SMALL_BODY_BYTES and not claim.delivery.is_gzipped():
            return why_filtered(self._condition, claim.delivery)
        return await asyncio.to_thread(why_filtered, self._condition, claim.delivery)
