"""`hookstead install`"""

import os
import sys
from pathlib import Path

from appliance.cli.client import Client
from appliance.cli.options import Local
from appliance.cli.output import say, working
from appliance.cli.sources import print_instructions
from appliance.config.folder import DataFolder
from appliance.config.load import load_settings
from appliance.host.adoption import find_trial
from appliance.host.domain import Domain, addresses_of, describe_addresses
from appliance.host.install import Installation
from appliance.host.layout import Layout
from appliance.host.sudo import take_service_environment
from appliance.host.systemd import Systemd
from appliance.model.errors import Conflict, UserError


def install(
    *,
    domain: str | None = None,
    email: str | None = None,
    console: bool = False,
    data: Path | None = None,
    dry_run: bool = False,
) -> None:
    """Install this executable as a systemd service, or upgrade to it. If it does not start, go back.

    Parameters
    ----------
    domain
        Serve HTTPS for this name, with certificates from Let's Encrypt, whose terms you thereby accept.
    email
        With --domain, a contact address for the certificate authority.
    console
        With --domain, serve the console and the API there too.
    data
        The folder of a trial run to take over, if it is not in the usual place.
    dry_run
        Only say what would be done.
    """
    if domain is None and (email or console):
        raise UserError("--email and --console need --domain")
    layout = Layout()
    wanted = None if domain is None else Domain.parse(domain, email, console)
    obstacle = _obstacle()
    if obstacle and not dry_run:
        raise UserError(obstacle)
    try:
        take_service_environment(layout)
        executable = Path(sys.executable if _is_one_file() else sys.argv[0])
        installation = Installation(layout, Systemd(), executable, _trial(layout.folder, data), wanted)
    except PermissionError as error:
        raise UserError(f"cannot read {error.filename}; try sudo") from None
    for path in installation.unreachable:
        say(f"warning: the service cannot see {path}; move it to {layout.folder.path}")
    if dry_run:
        say("Nothing is changed. Without --dry-run, this would:")
        for step in installation.steps():
            say(f"  - {step.summary}")
        if wanted:
            say(f"  - Check that {wanted.name} is in DNS, and get its certificate")
        if obstacle:
            say(f"But {obstacle}.")
        return
    if wanted:
        addresses_of(wanted.name)
    # What systemd and other users must read cannot depend on root's own mask.
    os.umask(0o022)
    installation.run(lambda summary: say(f"- {summary}"))
    _conclude(layout.folder, wanted, installation.is_new)


def _is_one_file() -> bool:
    return bool(getattr(sys, "frozen", False))


def _obstacle() -> str | None:
    if not _is_one_file():
        return "only the one-file executable can be installed; `make binary` builds it as dist/hookstead"
    if os.geteuid() != 0:
        return "installing needs root; use sudo"
    if not Path("/run/systemd/system").is_dir():
        return "this machine does not run systemd; have its own supervisor run `hookstead serve`"
    return None


def _trial(service: DataFolder, named: Path | None) -> DataFolder | None:
    trial = named and DataFolder.find(named)
    if trial and not trial.settings_file.exists():
        raise UserError(f"{trial.path} holds no {trial.settings_file.name}")
    if not any(service.path.glob("*")):
        return trial or find_trial()
    if trial and trial != service:
        raise Conflict(f"{service.path} already holds data; move it away to take over {trial.path} instead")
    return None


def _conclude(folder: DataFolder, domain: Domain | None, is_new: bool) -> None:
    say(f"\nHookstead is running. Its settings are in {folder.settings_file}")
    if domain:
        with working(f"Getting a certificate for {domain.name}"):
            job = Client.to(Local(data=folder.path)).post("/schedule/certificate/run", wait=True)
        if job["error"]:
            raise UserError(
                f"{job['error']}\n{describe_addresses(domain.name)}\n"
                "It tries again every hour, and at `sudo systemctl reload hookstead`."
            )
        say(f"The certificate for {domain.name} is {job['summary']}, and renews itself.")
    if is_new:
        say()
        print_instructions(load_settings(folder.settings_file), "github")
    say(
        "\nNext:\n"
        "  sudo hookstead status       see what has arrived\n"
        "  sudo hookstead user link    sign in to the console\n"
        "  journalctl -fu hookstead    follow the log"
    )
