"""Are the secrets sound, and do the providers still accept our API credentials?"""

import asyncio
from collections.abc import Iterator

from msgspec import Struct

from appliance.alerts.sending import unusable_channels
from appliance.config.current import CurrentSettings
from appliance.config.folder import DataFolder
from appliance.config.settings import Settings
from appliance.host.checks import Finding
from appliance.model.clock import Clock
from appliance.providers.client import ApiClient, ApiDown, ApiRefused, open_api_session
from appliance.providers.github.api import GitHubApi
from appliance.recovery.apis import Apis

SHORTEST_GOOD_SECRET = 16
PROBE_SECONDS = 15
# A request that changes nothing and that any valid token may make.
_PROBES = {
    "github": ("GET", "/user"),
    "gitlab": ("GET", "/user"),
    "outline": ("POST", "/auth.info"),
    "slack": ("POST", "/auth.test"),
    "stripe": ("GET", "/balance"),
}


class _SlackAnswer(Struct):
    """Slack refuses with a status of 200."""

    error: str | None = None


def credentials(folder: DataFolder, settings: Settings) -> Iterator[Finding]:
    for name, source in settings.sources.items():
        if len(source.secret) > 1:
            fix = f"once the sender has the new one, `hookstead source rotate {name} --finish`"
            yield Finding("warning", f"source {name} still accepts an old secret", fix)
        if len(source.secret[0].value) < SHORTEST_GOOD_SECRET:
            message = f"the secret of source {name} is short enough to guess"
            yield Finding("warning", message, f"hookstead source rotate {name}")
    for message in unusable_channels(settings.alerts):
        yield Finding("problem", message, "correct that URL under `notify`, and try `hookstead alerts test`")
    yield from asyncio.run(_ask_providers(folder, settings))


async def _ask_providers(folder: DataFolder, settings: Settings) -> list[Finding]:
    async with open_api_session() as session:
        apis, probes = Apis(CurrentSettings(folder, settings, Clock()), session, Clock()), []
        for name, source in settings.sources.items():
            api = apis.of(name)
            if isinstance(api, GitHubApi):
                if api.as_app:
                    probes.append(_probe(name, "private_key", api.as_app, "GET", "/app"))
                api = api.as_user
            if api:
                probes.append(_probe(name, "token", api, *_PROBES[source.provider]))
        return await asyncio.gather(*probes)


async def _probe(source: str, key: str, client: ApiClient, method: str, path: str) -> Finding:
    subject, refusal = f"the {key} of source {source}", None
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            refusal = (await client.request(method, path)).read(_SlackAnswer).error
    except (ApiDown, TimeoutError) as error:
        message = f"{subject} cannot be tried: {str(error) or 'no answer in time'}"
        return Finding("warning", message, "check api_url, DNS and the firewall")
    except ApiRefused as error:
        # With 403, the credential is known, and only this probe is beyond it.
        refusal = None if error.status == 403 else str(error)
    if refusal:
        fix = f"make a new one at the provider, and set `{key}` under [sources.{source}]; check api_url too"
        return Finding("problem", f"{subject} is refused: {refusal}", fix)
    return Finding("ok", f"{subject} is accepted")
