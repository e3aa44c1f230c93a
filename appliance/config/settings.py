"""The whole settings file, and the rules that span its tables."""

from collections.abc import Iterable

from msgspec import field

from appliance.config.sections.alerts import Alert, Alerting
from appliance.config.sections.index import Index
from appliance.config.sections.model import Model
from appliance.config.sections.retention import Retention
from appliance.config.sections.reviews import Reviews
from appliance.config.sections.routes import Route
from appliance.config.sections.server import Server
from appliance.config.sections.sources import Source
from appliance.config.sections.storage import Backup, Encryption
from appliance.config.sections.tls import Tls
from appliance.config.sections.workspaces import Workspace
from appliance.config.suggest import unknown
from appliance.config.values import Name, Section

DEFAULT_WORKSPACE = "default"
BUILT_IN_ROUTES = frozenset({"activity", "alerts", "index", "installations", "review-runs", "reviews"})


class Settings(Section):
    server: Server = field(default_factory=Server)
    tls: Tls | None = None
    sources: dict[Name, Source] = {}
    workspaces: dict[Name, Workspace] = {}
    routes: dict[Name, Route] = {}
    retention: Retention = field(default_factory=Retention)
    backup: Backup = field(default_factory=Backup)
    encryption: Encryption | None = None
    alerts: dict[Name, Alert] = {}
    alerting: Alerting = field(default_factory=Alerting)
    model: Model | None = None
    reviews: Reviews | None = None
    index: Index | None = None

    def __post_init__(self) -> None:
        if self.tls:
            self.tls.fill_in(self.server)
        # A file caught empty while it is being saved must not pass for one that removes every source.
        if not self.sources:
            raise ValueError("there is no source; add a [sources.NAME] table")
        if not self.workspaces:
            self.workspaces[DEFAULT_WORKSPACE] = Workspace()
        self._check_paths()
        for name, workspace in self.workspaces.items():
            self._check_sources(f"workspaces.{name}", workspace.sources or ())
        for name, route in self.routes.items():
            self._check_route(name, route)
        for name, alert in self.alerts.items():
            if alert.workspace is not None:
                self._check_workspace(f"alerts.{name}", alert.workspace)
        if self.reviews and not (self.model and self.model.name):
            raise ValueError("reviews: a [model] table is needed, with the server's url and the model's name")

    def workspace_of(self, route: Route) -> str:
        return route.workspace or next(iter(self.workspaces))

    def route_names(self) -> frozenset[str]:
        return BUILT_IN_ROUTES.union(self.routes)

    def _check_paths(self) -> None:
        taken = {"/healthz": "the health check"} | {
            f"/hooks/{name}": f"source {name}" for name in self.sources
        }
        for name, source in self.sources.items():
            if source.path is not None:
                owner = taken.setdefault(source.path.rstrip("/"), f"source {name}")
                if owner != f"source {name}":
                    raise ValueError(f"sources.{name}: path {source.path} already belongs to {owner}")

    def _check_route(self, name: str, route: Route) -> None:
        where = f"routes.{name}"
        if name in BUILT_IN_ROUTES:
            raise ValueError(f"{where}: that name belongs to a built-in route; choose another")
        self._check_sources(where, route.sources)
        if route.workspace is None and len(self.workspaces) > 1:
            raise ValueError(f"{where}: say which workspace it belongs to ({', '.join(self.workspaces)})")
        workspace = self.workspace_of(route)
        self._check_workspace(where, workspace)
        followed = self.workspaces[workspace].sources
        for source in route.sources:
            if followed is not None and source not in followed:
                raise ValueError(f"{where}: workspace {workspace} does not follow source {source}")

    def _check_sources(self, where: str, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.sources:
                raise ValueError(f"{where}: {unknown('source', name, self.sources)}")

    def _check_workspace(self, where: str, name: str) -> None:
        if name not in self.workspaces:
            raise ValueError(f"{where}: {unknown('workspace', name, self.workspaces)}")
