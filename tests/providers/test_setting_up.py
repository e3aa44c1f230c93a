"""Adding a source, and sending it a sample."""

import asyncio
from pathlib import Path

import pytest

from appliance.cli import sources
from appliance.cli.options import Local
from appliance.cli.send import send
from appliance.config.load import SettingsError, load_settings, parse_settings
from appliance.model.clock import Clock
from appliance.model.errors import UserError
from appliance.providers.registry import PROVIDERS


async def test_source_add_and_send_know_every_provider(start, capsys):
    hookstead = await start(clock=Clock())
    where = Local(data=hookstead.folder.path)
    for name in PROVIDERS:
        await asyncio.to_thread(sources.add, f"my-{name}", provider=name, where=where)
        await asyncio.to_thread(send, f"my-{name}", where=where)
        printed = capsys.readouterr().out
        assert f"/hooks/my-{name}" in printed and "Stored as delivery" in printed
        assert (hookstead.folder.secrets / f"my-{name}").read_text().strip() not in printed
    stored = await hookstead.items("/deliveries")
    assert len(stored) == len(PROVIDERS)
    assert "unknown" not in {one["event"] for one in stored}
    with pytest.raises(UserError, match="http://"):
        send("github", url="localhost", where=where)


@pytest.mark.parametrize(
    ("name", "kind"), [("github", "github"), ("Forgejo", "gitea"), ("svix", "standard"), ("hmac", "hmac")]
)
def test_the_first_source_can_be_added_before_the_first_start(tmp_path, name, kind):
    (tmp_path / "given").write_bytes(b"\xef\xbb\xbfwhsec_Z2l2ZW4=\r\n")
    sources.add(
        name, secret_file=tmp_path / "given", option=["path=/in"], where=Local(data=tmp_path / "data")
    )
    added = load_settings(tmp_path / "data" / "hookstead.toml").sources[name]
    assert (added.provider, added.path, added.secret[0].value) == (kind, "/in", "whsec_Z2l2ZW4=")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            'provider = "github"\nheader = "X"',
            "header means nothing to provider github; it is for hmac, token",
        ),
        ('provider = "gitea"\ntolerance = "1m"', "tolerance means nothing"),
        ('provider = "slack"\ntolerance = "0s"', "longer than zero"),
        ('provider = "standard"', "whsec_ and then base64"),
        ('provider = "hmac"\nalgorithm = "md5"', "algorithm"),
        ('provider = "hmac"\nheader = "X-Proof:"', "not the name of a header"),
        ('provider = "token"\nid_header = "X"\nid_field = "x"', "not both"),
        ('provider = "stripes"', "stripe"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, words):
    with pytest.raises(SettingsError, match=words) as caught:
        parse_settings(f'[sources.a]\nsecret = "hush hush"\n{keys}', Path("hookstead.toml"))
    assert "hush" not in str(caught.value)
