"""Bodies that others wrote. They lie beside the checkout, if they are there at all."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[3] / "shared" / "payloads"


def public_payloads(provider):
    files = sorted((FOLDER / provider).rglob("*.json"))
    if not files:
        pytest.skip(f"there are no public {provider} payloads in {FOLDER}")
    return files
