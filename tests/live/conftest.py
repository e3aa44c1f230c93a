import pytest

from appliance.access.gate import Gate
from appliance.model.errors import Unauthenticated


@pytest.fixture
def callers(monkeypatch):
    """Tokens and whom they stand for, beside the admin's. Taking one out revokes it."""
    known = {}
    admit = Gate.caller_of

    async def caller_of(gate, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token.startswith("test-") and token not in known:
            raise Unauthenticated("that token is not valid")
        return known.get(token) or await admit(gate, request)

    monkeypatch.setattr(Gate, "caller_of", caller_of)
    return known
