import asyncio
import socket
from datetime import timedelta

import pytest
from yarl import URL

from appliance.config.load import SettingsError, parse_settings
from appliance.model.clock import moment
from appliance.tls import acceptor
from appliance.tls.certificate import POLL_SECONDS, Certificate, CurrentCertificate, Files
from tests.support.certificates import served_serial, tls_settings, trusting_anyone, write_certificate
from tests.support.instance import settings_text


@pytest.fixture
def write(tmp_path, clock):
    return lambda **options: write_certificate(tmp_path, **{"starts": moment(clock.now() - 60), **options})


async def problems(hookstead):
    await hookstead.post("/schedule/certificate/run", wait=True)
    notices = (await hookstead.get("/status"))["notices"]
    return " ".join(notice["message"] for notice in notices if notice["level"] == "problem")


async def secure_status(hookstead, method, path, **options):
    url = hookstead.urls.secure + path
    async with hookstead.http.request(method, url, ssl=trusting_anyone(), **options) as response:
        return response.status


async def test_deliveries_arrive_over_https_and_the_console_does_not(start, tmp_path, write):
    write()
    hookstead = await start(tls_settings(tmp_path))
    headers, body = hookstead.signed()
    assert await secure_status(hookstead, "POST", "/hooks/github", data=body, headers=headers) == 202
    bearer = {"Authorization": f"Bearer {hookstead.token}"}
    assert await secure_status(hookstead, "GET", "/api/v1/status", headers=bearer) == 404
    assert (await hookstead.get("/status"))["deliveries"] == 1


async def test_the_console_is_shared_on_request_and_only_over_https(start, tmp_path, write):
    write()
    hookstead = await start(tls_settings(tmp_path, "console = true"))
    bearer = {"Authorization": f"Bearer {hookstead.token}"}
    assert await secure_status(hookstead, "GET", "/api/v1/status", headers=bearer) == 200
    assert await secure_status(hookstead, "POST", "/api/v1/settings/reload", headers=bearer, json={}) == 200
    assert await secure_status(hookstead, "GET", "/api/v1/status") == 401
    assert (await hookstead.http.get(f"{hookstead.urls.public}/api/v1/status", headers=bearer)).status == 404

    live = f"{hookstead.urls.secure}/api/v1/live"
    async with hookstead.http.ws_connect(live, headers=bearer, ssl=trusting_anyone()) as stream:
        await hookstead.send()
        while (await stream.receive_json())["type"] != "delivery":
            pass

    assert await secure_status(hookstead, "POST", "/hooks/mistyped") == 404
    assert [one["kind"] for one in await hookstead.items("/refusals")] == ["unknown_source"]


async def test_changed_files_are_taken_once_they_belong_together(start, tmp_path, write, clock):
    first = write()
    hookstead = await start(tls_settings(tmp_path))
    old_key = (tmp_path / "key.pem").read_bytes()
    write()
    (tmp_path / "key.pem").write_bytes(old_key)
    assert "does not hold the key" in await problems(hookstead)
    assert await served_serial(hookstead.urls.secure) == first

    third = write()
    current = hookstead.core.parts[CurrentCertificate]
    await clock.someone_waits(POLL_SECONDS)
    clock.advance(POLL_SECONDS)
    await hookstead.until(lambda: current.error is None)
    assert await served_serial(hookstead.urls.secure) == third
    assert await problems(hookstead) == ""


@pytest.mark.parametrize(
    ("options", "age_days", "expected"),
    [
        ({}, 85, "expires on"),
        ({}, 91, "expired on"),
        ({}, -1, "not valid until"),
        ({"name": "other.test"}, 1, "not for hooks.test"),
        ({"passphrase": b"open sesame"}, 1, "has a passphrase"),
    ],
)
async def test_trouble_is_reported_and_plain_http_goes_on(
    start, tmp_path, write, clock, options, age_days, expected
):
    write(starts=moment(clock.now()) - timedelta(age_days), **options)
    hookstead = await start(tls_settings(tmp_path, 'domain = "hooks.test"'))
    assert expected in await problems(hookstead)
    await hookstead.send()


def test_one_file_with_windows_line_ends_and_a_wildcard_will_do(tmp_path, write, clock):
    write(name="*.example.com")
    both = tmp_path / "both.pem"
    text = (tmp_path / "cert.pem").read_bytes() + (tmp_path / "key.pem").read_bytes()
    both.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert Certificate.load(Files(both, both)).trouble("hooks.example.com", clock.now()) is None


async def test_a_taken_https_port_is_reported_and_plain_http_goes_on(start, tmp_path, write):
    write()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        hookstead = await start(tls_settings(tmp_path).replace(":0", f":{taken.getsockname()[1]}"))
    assert "change `listen` under [tls]" in await problems(hookstead)
    await hookstead.send()


async def test_stalled_handshakes_make_room_for_a_sender(start, tmp_path, write, monkeypatch):
    monkeypatch.setattr(acceptor, "MAX_HANDSHAKES", 4)
    serial = write()
    hookstead = await start(tls_settings(tmp_path))
    stalled = [await asyncio.open_connection("127.0.0.1", URL(hookstead.urls.secure).port) for _ in range(6)]
    assert await served_serial(hookstead.urls.secure) == serial
    assert [await reader.read() for reader, _ in stalled[:3]] == [b""] * 3
    for _, writer in stalled:
        writer.close()


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ('domain = " Hooks.Example.COM. "', "https://hooks.example.com"),
        ('domain = "bücher.example"\nlisten = ":8443"', "https://xn--bcher-kva.example:8443"),
    ],
)
def test_a_domain_gives_the_public_url(tmp_path, written, url):
    server = parse_settings(settings_text(f"[tls]\n{written}"), tmp_path / "file").server
    assert (URL(server.public_url), server.admin_url) == (URL(url), None)


@pytest.mark.parametrize(
    "domain",
    ["https://hooks.example.com", "hooks.example.com/x", "localhost", "10.0.0.1", "*.a.com", "../a.b", ""],
)
def test_anything_but_a_bare_domain_is_refused(tmp_path, domain):
    with pytest.raises(SettingsError, match="is not a domain"):
        parse_settings(settings_text(f'[tls]\ndomain = "{domain}"'), tmp_path / "file")
