from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config.load import SettingsError, load_settings, parse_settings
from appliance.model.units import Duration, Size
from tests.support.instance import GITHUB, settings_text

ROUTE = '[routes.app]\nsources = ["github"]\nurl = "http://127.0.0.1:9/"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "there is no source"),
        (
            '[sources.a]\nprovider = "github"\nsecert = "x"',
            "sources.a: unknown key 'secert'; did you mean 'secret'?",
        ),
        ('[sources.a]\nprovider = "github"', "missing the key `secret`"),
        ('[sources.a]\nprovider = "github"\nsecret = ""', "the secret is empty"),
        ('[sources.a]\nprovider = "github"\nsecret = { env = "NOT_SET_ANYWHERE" }', "is not set"),
        ('[sources.a]\nprovider = "githib"\nsecret = "x"', "did you mean 'github'?"),
        (GITHUB + '[routes.app]\nurl = "http://a/"', "missing the key `sources`"),
        (GITHUB + ROUTE.replace('"github"', '"gihub"'), "unknown source 'gihub'"),
        (GITHUB + ROUTE + 'command = ["a"]', "exactly one destination"),
        (GITHUB + ROUTE + "timeout = 30", "is not a duration"),
        (GITHUB + ROUTE + 'when = "pull_request.merged == true"', "write `true`"),
        (GITHUB + ROUTE + "when = 'ref == \"main\"'", "write 'main'"),
        (GITHUB + ROUTE + 'when = "size > 3"', "`3`"),
        (GITHUB + ROUTE + "[workspaces.a]\n[workspaces.b]", "say which workspace"),
        (GITHUB + ROUTE.replace("app", "activity"), "built-in route"),
        (GITHUB + "[retention\n", "line 4"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(SettingsError) as caught:
        parse_settings(text, Path("hookstead.toml"))
    assert words in str(caught.value)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_files_read_the_same_however_they_were_saved(tmp_path, start, line_end):
    text = '[sources.a]\nprovider = " GitHub"\nsecret = { file = "key" }\n'
    for name, content in (("hookstead.toml", text), ("key", "s3cret\n")):
        (tmp_path / name).write_bytes((start + content.replace("\n", line_end)).encode())
    source = load_settings(tmp_path / "hookstead.toml").sources["a"]
    assert (source.provider, source.secret[0].value) == ("github", "s3cret")
    assert "s3cret" not in repr(source)


@given(
    st.integers(0, 999), st.integers(0, 999), st.sampled_from(["", " "]), st.sampled_from([str.upper, str])
)
def test_durations_and_sizes_add_up_their_terms(first, second, gap, case):
    assert Duration.parse(case(f"{first}{gap}h{gap}{second}s")) == first * 3600 + second
    assert Size.parse(case(f"{first}{gap}MiB{gap}{second}kB")) == first * 2**20 + second * 1000


async def test_a_changed_file_is_taken_once_it_is_still_and_valid(start, clock):
    hookstead = await start()
    current = hookstead.core.current

    async def save(text, still_seconds):
        hookstead.folder.settings_file.write_text(text)
        await current.reload_if_settled()
        clock.advance(still_seconds)
        await current.reload_if_settled()

    await save(settings_text(ROUTE)[:-9], still_seconds=1)
    assert "not in force" in (await hookstead.get("/status"))["notices"][0]["message"]
    await hookstead.send()
    await save(settings_text(ROUTE), still_seconds=0.5)
    assert not current.settings.routes
    clock.advance(0.5)
    await current.reload_if_settled()
    assert (list(current.settings.routes), current.error) == (["app"], None)
