"""A stand-in for GitHub's credentials, rate limits, installations, repositories and members."""

import json
import secrets
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.instance import SECRET
from tests.support.stand_in import Refuse, StandIn, answer, iso, paged

APP_ID = 4242
TOKEN = "a-plain-token"
REPO = "/repos/{owner}/{repo}"


@cache
def app_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def app_pem():
    return (
        app_key()
        .private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        .decode()
    )


@dataclass
class Repository:
    id: int
    full_name: str
    installation_id: int
    # Whatever a subclass serves for this repository.
    holds: dict = field(default_factory=dict)

    def json(self):
        owner, name = self.full_name.split("/")
        return {
            "id": self.id,
            "name": name,
            "full_name": self.full_name,
            "owner": {"login": owner},
            "default_branch": "main",
            "html_url": f"https://github.example/{self.full_name}",
        }


class GitHubStandIn(StandIn):
    def __init__(self, clock):
        super().__init__(clock)
        self.installations = {}
        self.repositories = {}
        self.old_names = {}
        # Organization -> user id -> login.
        self.members = {}
        # Requests that each credential may make in a window.
        self.limit, self.window_seconds = 5000, 3600
        self.tokens = {}
        self._used, self._window_ends = Counter(), 0

    def source(self, app=True, name="github", secret=SECRET):
        """The settings of a source that uses this stand-in, as an App or with a plain token."""
        credential = (
            f"app_id = {APP_ID}\nprivate_key = {json.dumps(app_pem())}" if app else f'token = "{TOKEN}"'
        )
        return (
            f'[sources.{name}]\nprovider = "github"\nsecret = "{secret}"\n'
            f'api_url = "{self.url}"\n{credential}\n'
        )

    def install(self, account, kind="Organization"):
        for installation in self.installations.values():
            if installation["account"]["login"] == account:
                return installation
        number = max(self.installations, default=7000) + 1
        self.installations[number] = {
            "id": number,
            "account": {"id": number + 1000, "login": account, "type": kind},
            "repository_selection": "all",
            "updated_at": iso(self.clock.now()),
            "suspended_at": None,
        }
        return self.installations[number]

    def add_repository(self, full_name="acme/site", id=None):
        """The App is installed on its owner. By default its id is the one that `instance.push` gives."""
        id = id or sum(full_name.encode()) * 1000 + len(full_name)
        self.repositories[full_name] = Repository(id, full_name, self.install(full_name.split("/")[0])["id"])
        return self.repositories[full_name]

    def rename(self, repository, full_name):
        self.old_names[repository.full_name] = self.repositories.pop(repository.full_name)
        repository.full_name = full_name
        self.repositories[full_name] = repository

    def repository_of(self, request):
        """The repository in the request's path, if its credential reaches it."""
        name = f"{request.match_info['owner']}/{request.match_info['repo']}"
        if name not in self.repositories and name in self.old_names:
            moved = request.path_qs.replace(name, self.old_names[name].full_name, 1)
            raise Refuse(301 if request.method == "GET" else 307, "Moved", {"Location": moved})
        found = self.repositories.get(name)
        if not found or self.caller_of(request) not in ("app", "user", found.installation_id):
            raise Refuse(404, "Not Found")
        return found

    def caller_of(self, request):
        """Either "app", "user" or an installation's id."""
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token == TOKEN:
            return "user"
        caller, expires_at = self.tokens.get(token) or self._check_jwt(token)
        if expires_at <= self.clock.now():
            raise Refuse(401, "Bad credentials")
        return caller

    def _check_jwt(self, token):
        try:
            unchecked = {"verify_exp": False, "verify_iat": False}
            claims = jwt.decode(token, app_key().public_key(), ["RS256"], unchecked, issuer=str(APP_ID))
        except jwt.PyJWTError:
            raise Refuse(401, "Bad credentials") from None
        if not claims["iat"] <= self.clock.now() or claims["exp"] > self.clock.now() + 600:
            raise Refuse(401, "'Expiration time' claim ('exp') is too far in the future")
        self.tokens[token] = "app", claims["exp"]
        return self.tokens[token]

    def admit(self, request):
        caller = self.caller_of(request)
        if (caller == "app") != (request.path.startswith("/app") or request.path.endswith("/installation")):
            raise Refuse(401, "Bad credentials")
        if self.clock.now() >= self._window_ends:
            self._used, self._window_ends = Counter(), int(self.clock.now()) + self.window_seconds
        self._used[caller] += 1
        headers = {
            "X-RateLimit-Limit": str(self.limit),
            "X-RateLimit-Remaining": str(max(self.limit - self._used[caller], 0)),
            "X-RateLimit-Reset": str(self._window_ends),
        }
        if self._used[caller] > self.limit:
            raise Refuse(403, "API rate limit exceeded", headers)
        return headers

    def secondary_limit(self, seconds):
        return answer(
            {"message": "You have exceeded a secondary rate limit"}, 403, {"Retry-After": str(seconds)}
        )

    def routes(self):
        return [
            ("GET", "/app", lambda request: {"id": APP_ID, "slug": "hookstead"}),
            ("GET", "/app/installations", lambda request: paged(request, list(self.installations.values()))),
            ("GET", "/app/installations/{id}", self._installation),
            ("POST", "/app/installations/{id}/access_tokens", self._grant),
            ("GET", "/app/hook/deliveries", self.app_log),
            ("GET", "/installation/repositories", self._installed_repositories),
            ("GET", "/orgs/{org}/installation", self._organization_installation),
            ("GET", "/orgs/{org}/repos", self._organization_repositories),
            ("GET", "/orgs/{org}/members", self._members),
            ("GET", "/orgs/{org}/memberships/{login}", self._membership),
            ("GET", REPO, lambda request: self.repository_of(request).json()),
            ("GET", f"{REPO}/installation", self._repository_installation),
        ]

    def app_log(self, request):
        return []

    def _installation(self, request):
        return self._installed(int(request.match_info["id"]))

    def _installed(self, installation_id):
        if installation_id not in self.installations:
            raise Refuse(404, "Not Found")
        return self.installations[installation_id]

    def _repository_installation(self, request):
        return self._installed(self.repository_of(request).installation_id)

    def _organization_installation(self, request):
        by_account = {one["account"]["login"]: one["id"] for one in self.installations.values()}
        return self._installed(by_account.get(request.match_info["org"]))

    def _grant(self, request):
        installation = self._installation(request)
        if installation["suspended_at"]:
            raise Refuse(403, "This installation has been suspended")
        token, expires_at = f"ghs_{APP_ID}_{secrets.token_hex(40)}", self.clock.now() + 3600
        self.tokens[token] = installation["id"], expires_at
        return answer({"token": token, "expires_at": iso(expires_at)}, 201)

    def _installed_repositories(self, request):
        caller = self.caller_of(request)
        found = [one.json() for one in self.repositories.values() if one.installation_id == caller]
        return paged(request, found, lambda page: {"total_count": len(found), "repositories": page})

    def _organization_repositories(self, request):
        prefix = request.match_info["org"] + "/"
        return paged(
            request, [r.json() for r in self.repositories.values() if r.full_name.startswith(prefix)]
        )

    def _members(self, request):
        if request.match_info["org"] not in self.members:
            raise Refuse(404, "Not Found")
        members = self.members[request.match_info["org"]]
        return paged(request, [{"id": user_id, "login": login} for user_id, login in members.items()])

    def _membership(self, request):
        is_member = request.match_info["login"] in self.members.get(request.match_info["org"], {}).values()
        return {"state": "active"} if is_member else answer({"message": "Not Found"}, 404)
