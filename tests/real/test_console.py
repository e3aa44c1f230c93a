"""The console in Chromium. Set $HOOKSTEAD_SCREENSHOTS to a folder to keep a picture of every page."""

import json
import os
import re

import pytest
from playwright.async_api import expect

from appliance.access.accounts import Accounts
from appliance.console.pages import deliveries
from appliance.inbox import delivery_list
from appliance.model.clock import moment
from tests.console.conftest import hub, model, no_child, world  # noqa: F401
from tests.console.test_github import site  # noqa: F401
from tests.console.world import pages_of
from tests.support import chromium
from tests.support.certificates import tls_settings, write_certificate
from tests.support.instance import push

pytestmark = [pytest.mark.skipif(not chromium.PROGRAM, reason="needs chromium"), pytest.mark.timeout(150)]
expect.set_options(timeout=20_000)


@pytest.fixture
async def page():
    async with chromium.tab(viewport={"width": 1280, "height": 800}) as page:
        yield page


async def sign_in(page, hookstead):
    await page.goto(hookstead.urls.admin + await hookstead.core.parts[Accounts].sign_in_link())


def link(page, name):
    return page.get_by_role("link", name=name).first


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_from_the_first_sign_in_to_a_replayed_dead_letter(launch, destination, page):
    hookstead = await launch()
    await page.goto(json.loads((await hookstead.cli("user", "link", "--json"))[1])["url"])
    await expect(page.locator("#connection")).to_have_text("Live")

    await link(page, "Connect a sender").click()
    await page.get_by_label("Provider").select_option("gitea")
    await page.get_by_label("Name", exact=True).fill("forge")
    await button(page, "Add source").click()
    await expect(page.locator("#hook-url")).to_have_text(f"{hookstead.public}/hooks/forge")
    await expect(page.locator("#secret")).to_have_text(
        (hookstead.folder.secrets / "forge").read_text().strip()
    )
    await expect(page.get_by_text("Waiting for the first delivery")).to_be_visible()
    await hookstead.cli("send", "forge")
    await expect(page.locator("#arrivals .row-link")).to_have_text("push")

    await link(page, "Routes").click()
    await link(page, "Add a route").click()
    await page.get_by_label("Name", exact=True).fill("app")
    await page.get_by_label("forge").check()
    await expect(page.get_by_text("Takes", exact=True)).to_be_visible()
    await page.get_by_label("URL", exact=True).fill(destination.url)
    await page.get_by_text("Retries and limits").click()
    await page.get_by_label("Attempts").fill("1")
    await button(page, "Add route").click()
    await expect(page.get_by_role("status")).to_contain_text("Added route app")

    await link(page, "Deliveries").click()
    await expect(page.locator("#deliveries tbody tr")).to_have_count(1)
    destination.answer = lambda received: 500
    await hookstead.cli("send", "forge")
    await expect(page.locator("#deliveries tbody tr").first).to_contain_text("Failed")
    await expect(page.locator("#deliveries tbody tr")).to_have_count(2)
    await expect(page).to_have_title(re.compile(r"^\(1\) "))

    await page.keyboard.type("gl")
    await expect(link(page, "HTTP 500, after 1 attempt")).to_be_visible()
    destination.answer = lambda received: 200
    await button(page, "Replay").click()
    await expect(page.get_by_role("status")).to_contain_text("Replayed 1 task.")
    await expect(page.get_by_text("No dead letters")).to_be_visible()
    await destination.until(2)
    assert page.errors == []

    await hookstead.stop()
    await expect(page.locator("#connection")).to_have_text("Reconnecting")
    await hookstead.start()
    await expect(page.locator("#connection")).to_have_text("Live")
    await hookstead.cli("user", "disable", "admin")
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


async def test_every_page_fits_a_desk_and_a_phone_and_runs_no_payload(world, page):  # noqa: F811
    hookstead, ours, _ = world
    await sign_in(page, hookstead)
    too_wide = []
    for width, scheme in ((1280, "light"), (360, "dark")):
        await page.set_viewport_size({"width": width, "height": 800})
        await page.emulate_media(color_scheme=scheme)
        for number, path in enumerate([*pages_of(ours), "/sign-in"]):
            assert (await page.goto(hookstead.urls.admin + path)).status == 200, path
            assert await page.locator("#injected").count() == 0, path
            if await page.evaluate("document.documentElement.scrollWidth") > width:
                too_wide.append((width, path))
            if folder := os.environ.get("HOOKSTEAD_SCREENSHOTS"):
                await page.screenshot(path=f"{folder}/{width}-{number:02}.png", full_page=True)
    assert (too_wide, page.errors) == ([], [])


async def test_a_search_goes_on_by_itself_and_its_filter_stays_in_the_url(start, page, monkeypatch):
    monkeypatch.setattr(deliveries, "SEARCH_SECONDS", 0)
    monkeypatch.setattr(delivery_list, "_SEARCH_WINDOW_ROWS", 2)
    hookstead = await start()
    for number in range(9):
        await hookstead.send(push(number, note="needle" if number in (0, 3) else "hay"))
    await sign_in(page, hookstead)
    await page.goto(f"{hookstead.urls.admin}/deliveries")
    await page.keyboard.type("/needle\n")
    await expect(page).to_have_url(f"{hookstead.urls.admin}/deliveries?q=needle")
    await expect(page.locator("#deliveries tbody tr")).to_have_count(2)
    await expect(page.locator("#more")).to_be_hidden()
    await page.keyboard.type("jj\n")
    await expect(page.locator("#body")).to_contain_text('"number": 0')
    assert page.errors == []


async def test_a_refused_form_keeps_what_was_typed(start, page):
    hookstead = await start()
    await sign_in(page, hookstead)
    await page.goto(f"{hookstead.urls.admin}/settings/sources")
    await page.get_by_label("Name", exact=True).fill("no spaces")
    await button(page, "Add source").click()
    await expect(page.get_by_role("alert")).to_contain_text("may hold only")
    await expect(page.get_by_label("Name", exact=True)).to_have_value("no spaces")


async def test_one_click_makes_a_github_app_that_signs_people_in(start, page, site):  # noqa: F811
    hookstead = await start('public_url = "https://hooks.example.com"')
    await sign_in(page, hookstead)
    await page.goto(f"{hookstead.urls.admin}/settings/sources")
    await page.get_by_label("Organization").fill("acme")
    await page.get_by_text("GitHub Enterprise").click()
    await page.get_by_label("API URL").fill(site.url)
    await button(page, "Create on GitHub").click()
    await expect(link(page, "Install the App")).to_be_visible()

    await hookstead.core.scheduler.start_now("members")
    await button(page, "Sign out").click()
    await link(page, "Sign in with GitHub").click()
    await expect(page.get_by_role("heading", name="CI runs", exact=True)).to_be_visible()
    assert page.errors == []


async def test_over_https_a_link_a_password_a_form_and_the_stream_work(start, tmp_path, clock):
    write_certificate(tmp_path, starts=moment(clock.now() - 60))
    hookstead = await start(tls_settings(tmp_path, "console = true"))
    async with chromium.tab(ignore_https_errors=True) as page:
        await page.goto(hookstead.urls.secure + await hookstead.core.parts[Accounts].sign_in_link())
        await button(page, "Sign in").click()
        await expect(page.locator("#connection")).to_have_text("Live")
        await page.goto(f"{hookstead.urls.secure}/settings/account")
        for label in ("New password", "Once more"):
            await page.get_by_label(label).fill("a long enough phrase")
        await button(page, "Set password").click()
        await expect(page.get_by_role("status")).to_contain_text("Set your password")

        await button(page, "Sign out").click()
        await page.get_by_label("Name").fill("admin")
        await page.get_by_label("Password").fill("a long enough phrase")
        await button(page, "Sign in").click()
        await expect(page.get_by_text("Everything is all right")).to_be_visible()
        assert [cookie["secure"] for cookie in await page.context.cookies()] == [True]
        assert page.errors == []


async def test_signing_out_does_not_race_with_the_closing_stream(start, page):
    hookstead = await start()
    await sign_in(page, hookstead)
    await expect(page.locator("#connection")).to_have_text("Live")
    async with page.expect_websocket() as opening:
        await page.goto(f"{hookstead.urls.admin}/settings/account")
    stream = await opening.value
    await expect(page.locator("#connection")).to_have_text("Live")

    async def answer_after_the_close(route):
        async with stream.expect_event("close"):
            response = await route.fetch()
        await route.fulfill(response=response)

    await page.route("**/sign-out?*", answer_after_the_close)
    await button(page, "Sign out").click()
    await expect(button(page, "Sign in")).to_be_visible()
    assert page.url == f"{hookstead.urls.admin}/sign-in"
