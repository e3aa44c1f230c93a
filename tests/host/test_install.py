"""Installing under a root prefix, with systemd played by a stand-in. tests/real has the real one."""

import socket
import tomllib

import pytest

from appliance.config.folder import DataFolder
from appliance.host import install
from appliance.host.domain import Domain
from appliance.host.install import Installation
from appliance.host.layout import SERVICE, SOCKET, Layout
from appliance.host.systemd import Systemd
from appliance.model.errors import UserError
from appliance.store.lock import exclusive
from tests.support.instance import GITHUB
from tests.support.process import free_port


class PlayedSystemd(Systemd):
    def __init__(self, layout):
        self.layout = layout
        self.calls = []
        self.starts = lambda version: version != "broken"
        self.running = None

    def run(self, *arguments):
        self.calls.append(" ".join(arguments))
        match arguments:
            case ("systemctl", "restart", _):
                version = self.layout.command.read_text()
                self.running = version if self.starts(version) else None
                if not self.running:
                    raise UserError("the job failed")
            case ("systemctl", "show", *_, "ActiveState", _):
                return "active" if self.running else "inactive"
            case ("journalctl", *_):
                return "its last words"
        return ""


class Host:
    def __init__(self, path):
        self.path = path
        self.layout = Layout(path / "root")
        self.systemd = PlayedSystemd(self.layout)
        self.port = free_port()
        self.trial = DataFolder.find(path / "trial")
        self.trial.create()
        self.trial.settings_file.write_text(f'# mine\n[server]\nlisten = "localhost:{self.port}"\n{GITHUB}')

    def plan(self, version, **options):
        (self.path / version).write_text(version)
        options.setdefault("trial", None if self.layout.folder.path.exists() else self.trial)
        return Installation(self.layout, self.systemd, self.path / version, **options)

    def install(self, version, **options):
        self.systemd.calls.clear()
        installation = self.plan(version, **options)
        installation.settle_seconds = 0
        installation.run(print)

    def files(self):
        return {file: file.read_bytes() for file in self.layout.root.rglob("*") if file.is_file()}

    def edit(self, old, new):
        file = self.layout.folder.settings_file
        file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_a_plan_changes_nothing(host):
    installation = host.plan("one", trial=None, domain=Domain("hooks.test"))
    summaries = "\n".join(step.summary for step in installation.steps())
    assert "starter settings" in summaries and "8080, 443, 80" in summaries
    assert installation.settings.server.listen == ("127.0.0.1", 8080)
    assert (host.layout.root.exists(), host.systemd.calls) == (False, [])


def test_a_trial_is_copied_and_the_units_follow_its_settings(host):
    host.trial.database.write_text("deliveries")
    with host.trial.settings_file.open("a") as file:
        file.write(f'[backup]\nfolder = "{host.path}/my backups"\n')
    host.layout.credentials.mkdir(parents=True)
    (host.layout.credentials / "app.pem").touch()
    host.install("one")
    assert host.layout.folder.database.read_text() == host.trial.database.read_text() == "deliveries"
    assert host.layout.folder.path.stat().st_mode & 0o777 == 0o700
    assert f"\nListenStream=127.0.0.1:{host.port}\nBacklog" in (host.layout.units / SOCKET).read_text()
    added = (host.layout.units / f"{SERVICE}.d/install.conf").read_text()
    assert "LoadCredential=app.pem:" in added and f"ReadWritePaths='-{host.path}/my backups'" in added
    assert (host.path / "my backups").is_dir()


def test_nothing_is_changed_while_a_trial_runs_or_a_port_is_taken(host):
    with exclusive(host.trial.lock), pytest.raises(UserError, match="stop it first"):
        host.install("one")
    with socket.create_server(("127.0.0.1", host.port)), pytest.raises(UserError, match="already in use"):
        host.install("one")
    assert not host.layout.root.exists()


def test_an_upgrade_keeps_the_ports_open_unless_they_change(host):
    host.install("one")
    host.install("two")
    assert host.systemd.running == "two"
    assert [file.read_text() for file in host.layout.versions.iterdir()] == ["two"]
    assert not any("stop" in call for call in host.systemd.calls)
    host.edit(str(host.port), str(free_port()))
    host.install("two")
    assert f"systemctl stop {SERVICE} {SOCKET}" in host.systemd.calls


@pytest.mark.parametrize("downloaded_over_the_link", [False, True])
def test_a_version_that_does_not_start_leaves_everything_as_it_was(host, downloaded_over_the_link):
    host.install("one")
    ports = f'listen = "127.0.0.1:{free_port()}"\nhttp_listen = "127.0.0.1:{free_port()}"'
    host.edit("[server]", f'[tls]\ncertificate = "tls.pem"\n{ports}\n[server]')
    before = host.files()
    if downloaded_over_the_link:
        host.layout.command.unlink()
        host.layout.command.write_text("broken")
    with pytest.raises(UserError, match=r"did not start\nits last words\nThe previous version is running"):
        host.install("broken", domain=Domain("hooks.test"))
    assert (host.files(), host.systemd.running) == (before, "one")


def test_going_back_undoes_a_migration_only_if_the_old_version_needs_that(host, monkeypatch):
    undone = []
    monkeypatch.setattr(install, "undo_upgrade", lambda folder, since: undone.append(folder) or True)
    host.install("one")
    with pytest.raises(UserError):
        host.install("broken")
    assert undone == []
    host.systemd.starts = lambda version: version == "one" and undone
    with pytest.raises(UserError, match="The previous version is running"):
        host.install("migrating")
    assert undone == [host.layout.folder]


def test_a_failed_first_install_leaves_no_service_but_keeps_the_data(host):
    with pytest.raises(UserError, match="The service is not installed"):
        host.install("broken")
    assert set(host.files()) == {host.layout.command, host.layout.folder.settings_file}
    host.install("one")
    assert host.systemd.running == "one"


def test_a_domain_replaces_certificate_files_and_old_urls_and_keeps_the_rest(host):
    ports = {name: f"127.0.0.1:{free_port()}" for name in ("listen", "http_listen")}
    host.install("one")
    old = "".join(f'{name} = "{address}"\n' for name, address in ports.items())
    host.edit("[server]", f'[tls]\ncertificate = "a.pem"\n{old}[server]\npublic_url = "http://old.test"')
    host.install("one", domain=Domain("hooks.test", "ops@hooks.test", console=True))
    text = host.layout.folder.settings_file.read_text()
    assert text.startswith("# mine")
    assert tomllib.loads(text)["server"] == {"listen": f"localhost:{host.port}"}
    assert tomllib.loads(text)["tls"] == {
        **ports,
        "domain": "hooks.test",
        "email": "ops@hooks.test",
        "console": True,
    }


def test_paths_that_the_service_cannot_see_are_named(host):
    with host.trial.settings_file.open("a") as file:
        for name, program in (("far", "/home/ada/go.sh"), ("near", "./go.sh"), ("sought", "make")):
            file.write(f'[routes.{name}]\nsources = ["github"]\ncommand = ["{program}"]\n')
    assert list(map(str, host.plan("one").unreachable)) == ["/home/ada/go.sh"]
