import hashlib
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config.load import SettingsError, parse_settings
from appliance.inbox.packing import DICTIONARY, Key, Packer
from appliance.model.documents import Unreadable
from appliance.model.errors import UserError
from appliance.model.units import DAY
from tests.backups.test_taking import members_of
from tests.support.instance import push, settings_text
from tests.support.load import forwarding


@pytest.fixture
def keys(tmp_path):
    """How the settings name two keys."""
    for name in ("one", "two"):
        (tmp_path / name).write_text(name * 16 + "\n")
    return [f'{{ file = "{tmp_path / name}" }}' for name in ("one", "two")]


def packer_with(*secrets):
    packer = Packer()
    packer.use_keys(Key(secrets[0]) if secrets else None, map(Key, secrets))
    return packer


async def body_status(hookstead, delivery_id):
    return (await hookstead.call("GET", f"/deliveries/{delivery_id}/body")).status


@given(st.lists(st.tuples(st.text(), st.text())), st.binary(), st.sampled_from([(), ("key",)]))
def test_what_is_packed_is_unpacked(headers, body, secrets):
    assert packer_with("other", *secrets).unpack(packer_with(*secrets).pack(headers, body)) == (headers, body)


def test_the_dictionary_that_stored_bodies_need_has_not_changed():
    assert hashlib.sha256(DICTIONARY.as_bytes()).hexdigest().startswith("ed4d714eb5b217e6bc6344c90dcbe6e3")


@pytest.mark.parametrize("size", [100, 262_144, 262_145, 1_000_000])
def test_a_plain_body_of_any_size_comes_back_whole_or_not_at_all(size):
    packer, body = Packer(), random.Random(size).randbytes(size)
    packed = packer.pack([("a", "b")], body)
    assert packer.unpack(packed) == ([("a", "b")], body)
    for damaged in (packed[: size // 2], packed[:-50] + bytes([packed[-50] ^ 1]) + packed[-49:]):
        with pytest.raises(Unreadable, match="damaged"):
            packer.unpack(damaged)


@given(st.data())
def test_no_changed_or_missing_byte_of_an_encrypted_body_goes_unnoticed(data):
    packer = packer_with("key")
    packed = packer.pack([("a", "b")], b"a body")
    place, flip = data.draw(st.integers(0, len(packed) - 1)), data.draw(st.integers(1, 255))
    for damaged in (packed[:place], packed[:place] + bytes([packed[place] ^ flip]) + packed[place + 1 :]):
        with pytest.raises(Unreadable):
            packer.unpack(damaged)


@pytest.mark.parametrize("encrypted", [False, True])
async def test_only_the_key_keeps_bodies_and_headers_out_of_the_files(start, destination, keys, encrypted):
    hookstead = await start(forwarding(destination) + f"[encryption]\nkey = {keys[0]}" * encrypted)
    # Too random for compression to hide.
    await hookstead.send(b'{"a":"Zq7Xw1Kv9Jp3"}', headers={"X-Note": "Mb4Yt8Rf2Lh6"})

    [received] = await destination.until(1)
    assert (received.body, received.headers["X-Note"]) == (b'{"a":"Zq7Xw1Kv9Jp3"}', "Mb4Yt8Rf2Lh6")
    assert len(await hookstead.items("/deliveries", q="Zq7Xw1")) == 1
    [(packed,)] = await hookstead.sql("SELECT packed FROM bodies")
    await hookstead.stop()
    assert (b"\x28\xb5\x2f\xfd" in packed) != encrypted
    if encrypted:
        assert not re.search(b"Zq7Xw1|Mb4Yt8", hookstead.folder.database.read_bytes())
        with pytest.raises(Unreadable, match="which is not in the settings"):
            Packer().unpack(packed)


async def test_an_old_key_is_needed_until_its_last_body_has_gone(start, clock, keys):
    hookstead = await start()
    ids = [await hookstead.send(push(0))]
    await hookstead.reconfigure(f"[encryption]\nkey = {keys[0]}")
    ids.append(await hookstead.send(push(1)))
    only_new = f"[encryption]\nkey = {keys[1]}\n"
    await hookstead.reconfigure(only_new)
    ids.append(await hookstead.send(push(2)))

    assert [await body_status(hookstead, one) for one in ids] == [200] * 3
    assert "does not start without it" in str((await hookstead.get("/status"))["notices"])
    with pytest.raises(UserError, match="encrypted with key"):
        await hookstead.restart()
    await hookstead.restart(f"{only_new}old_keys = [{keys[0]}]")
    assert [await body_status(hookstead, one) for one in ids] == [200] * 3

    await hookstead.pass_time(4 * DAY)
    await hookstead.post("/schedule/retention/run", wait=True)
    await hookstead.restart("")


async def test_a_lost_key_can_be_given_up_as_the_refusal_says(start, destination, keys):
    hookstead = await start(f"{forwarding(destination)}[encryption]\nkey = {keys[0]}")
    await hookstead.post("/pause", route="app")
    await hookstead.send()
    with pytest.raises(UserError) as refusal:
        await hookstead.restart(forwarding(destination))

    advice = re.search(r"lost_keys = .*", str(refusal.value))[0]
    await hookstead.start(f"{forwarding(destination)}[encryption]\n{advice}")
    await hookstead.post("/resume", route="app")

    [task] = await hookstead.until_tasks(1, state="dead", route="app")
    assert "encrypted with key" in task["reason"]


async def test_the_key_is_in_no_backup_even_from_the_secrets_folder(start, tmp_path):
    hookstead = await start()
    hookstead.folder.secrets.mkdir(exist_ok=True)
    (hookstead.folder.secrets / "key").write_text("k" * 32)
    await hookstead.reconfigure('[encryption]\nkey = { file = "secrets/key" }')
    await hookstead.call("POST", "/backups")
    (tmp_path / "backup").write_bytes(hookstead.last_body)
    assert not any(b"k" * 32 in content for content in members_of(tmp_path / "backup").values())


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        (f'key = "{"k" * 40}"', "in every backup"),
        ('key = { file = "short" }', "32 characters"),
        ("", "name a key"),
    ],
)
def test_a_key_that_protects_nothing_is_refused(tmp_path, written, complaint):
    (tmp_path / "short").write_text("hunter2")
    with pytest.raises(SettingsError, match=complaint):
        parse_settings(settings_text(f"[encryption]\n{written}"), tmp_path / "hookstead.toml")
