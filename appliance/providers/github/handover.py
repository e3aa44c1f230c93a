"""What GitHub hands over through a browser: who a person is, and the keys of a new App."""

import base64
import hashlib
import re

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from appliance.model.clock import Clock
from appliance.model.errors import UserError
from appliance.model.text import one_line
from appliance.providers.client import ApiClient, ApiError, fixed
from appliance.providers.github.api import DEFAULT_URL
from appliance.providers.github.repositories import site_of

# Reading is for activity and recovery, and writing for reviews.
PERMISSIONS = {
    **dict.fromkeys(["actions", "contents", "issues", "members", "metadata"], "read"),
    **dict.fromkeys(["checks", "pull_requests"], "write"),
}
EVENTS = (
    "issue_comment", "issues", "organization", "pull_request", "pull_request_review", "push", "repository",
    "workflow_job", "workflow_run",
)  # fmt: skip

_WORD = re.compile(r"[\w-]{1,200}", re.ASCII)
_AS_JSON = {"Accept": "application/json"}


class Grant(Struct):
    client_id: str
    client_secret: str
    code: str
    redirect_uri: str
    code_verifier: str


class Person(Struct):
    id: int
    login: str


class NewApp(Struct):
    id: int
    name: str
    html_url: str
    pem: str
    client_id: str
    client_secret: str
    webhook_secret: str | None = None


class _Granted(Struct):
    access_token: str | None = None
    # A refusal, too, comes with status 200.
    error_description: str = "no reason was given"


def authorize_url(api_url: str | None, client_id: str, back: str, state: str, verifier: str) -> str:
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    query = {
        "client_id": client_id,
        "redirect_uri": back,
        "state": state,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    return str(site_of(api_url) / "login/oauth/authorize" % query)


async def identify(session: aiohttp.ClientSession, clock: Clock, api_url: str | None, grant: Grant) -> Person:
    """The person's token is used for this one question, and not kept."""
    site = ApiClient(session, clock, str(site_of(api_url)), fixed(_AS_JSON))
    granted = (await site.request("POST", "/login/oauth/access_token", json=grant)).read(_Granted)
    if not granted.access_token:
        raise ApiError(f"GitHub refused the sign-in: {one_line(granted.error_description)}")
    as_person = fixed({**_AS_JSON, "Authorization": f"Bearer {granted.access_token}"})
    return await ApiClient(session, clock, api_url or DEFAULT_URL, as_person).get("/user", Person)


def new_app_url(site: URL, organization: str, state: str) -> str:
    if organization and not _WORD.fullmatch(organization):
        raise UserError("give the organization's name as it stands in its GitHub address, such as acme")
    owner = site / "organizations" / organization if organization else site
    return str(owner / "settings/apps/new" % {"state": state})


def manifest(hook_url: str, after_making: str, after_signing_in: str) -> str:
    described = {
        # GitHub asks for a name that no other App has, of at most 34 characters. Its page lets it be changed.
        "name": f"Hookstead {URL(hook_url).host}"[:34].rstrip(".-"),
        "url": str(URL(hook_url).origin()),
        "hook_attributes": {"url": hook_url, "active": True},
        "redirect_url": after_making,
        "callback_urls": [after_signing_in],
        "public": False,
        "default_events": EVENTS,
        "default_permissions": PERMISSIONS,
    }
    return msgspec.json.encode(described).decode()


async def convert(session: aiohttp.ClientSession, clock: Clock, api_url: str | None, code: str) -> NewApp:
    if not _WORD.fullmatch(code):
        raise UserError("GitHub sent no code for the new App; start again under Settings")
    api = ApiClient(session, clock, api_url or DEFAULT_URL, fixed(_AS_JSON))
    return (await api.request("POST", f"/app-manifests/{code}/conversions")).read(NewApp)
