"""`hookstead source`"""

import getpass
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import tomlkit
from cyclopts import App, Parameter
from tomlkit.exceptions import TOMLKitError

from appliance.cli.client import Client, NotRunning
from appliance.cli.options import LOCAL, Json, Local
from appliance.cli.output import print_json, print_table, say
from appliance.config import edit
from appliance.config.folder import write_whole
from appliance.config.load import load_settings
from appliance.config.settings import Settings
from appliance.config.starter import write_starter_settings
from appliance.config.suggest import unknown
from appliance.model.errors import UserError
from appliance.providers.registry import PROVIDERS, provider_name

app = App(name="source")

SecretFile = Annotated[
    Path | None,
    Parameter(allow_leading_hyphen=True, help="Take the secret from this file, or - for standard input."),
]


@app.command(name="list")
def list_sources(*, json: Json = False, where: Local = LOCAL) -> None:
    """List the sources and their URLs."""
    settings = load_settings(where.folder().settings_file)
    items = [
        {
            "name": name,
            "provider": one.provider,
            "secrets": len(one.secret),
            "url": settings.server.hook_url(name),
        }
        for name, one in settings.sources.items()
    ]
    if json:
        print_json({"items": items, "next": None})
    else:
        print_table(list(items[0]), (list(item.values()) for item in items))


@app.command
def add(
    name: str,
    *,
    provider: str | None = None,
    secret_file: SecretFile = None,
    option: list[str] | None = None,
    where: Local = LOCAL,
) -> None:
    """Add a source, and say how to connect its sender.

    Parameters
    ----------
    name
        It is served at /hooks/NAME.
    provider
        The kind of sender. Defaults to the name.
    option
        Another key of the source's settings, as KEY=VALUE.
    """
    kind = provider_name(provider or name)
    if kind not in PROVIDERS:
        raise UserError(f"{unknown('provider', kind, PROVIDERS)} (--provider names it)")
    options = dict(_read_option(written) for written in option or ())
    folder = where.folder()
    is_first = not folder.settings_file.exists()
    if is_first:
        folder.create()
        write_starter_settings(folder)
    secret = _choose_secret(kind, secret_file)

    def change(draft: edit.Draft) -> None:
        if is_first and name in draft.tables("sources"):
            # The starter settings have one of this name, which nobody has used yet.
            draft.tables("sources")[name].update(provider=kind, **options)
            write_whole(folder.secrets / name, secret + "\n")
        else:
            edit.add_source(draft, name, kind, secret, **options)

    settings = edit_and_reload(where, change)
    say(f"Added source {name}.\n")
    print_instructions(settings, name)


@app.command
def rotate(name: str, *, finish: bool = False, secret_file: SecretFile = None, where: Local = LOCAL) -> None:
    """Accept a new secret beside the old one.

    Parameters
    ----------
    finish
        The sender has the new secret: stop accepting the older ones.
    """
    sources = load_settings(where.folder().settings_file).sources
    if name not in sources:
        raise UserError(unknown("source", name, sources))
    if finish:
        edit_and_reload(where, lambda draft: edit.retire_old_secrets(draft, name))
        say(f"Source {name} now accepts only its newest secret.")
        return
    secret = _choose_secret(sources[name].provider, secret_file)
    settings = edit_and_reload(where, lambda draft: edit.rotate_secret(draft, name, secret))
    say(f"Source {name} now accepts the new secret and the old.\n{_secret_line(settings, name)}")
    say(f"Once the sender has it, run: hookstead source rotate {name} --finish")


def edit_and_reload(where: Local, change: Callable[[edit.Draft], object]) -> Settings:
    settings = edit.edit_settings(where.folder(), change)
    with suppress(NotRunning):
        Client.to(where).post("/settings/reload")
    return settings


def print_instructions(settings: Settings, name: str) -> None:
    provider = settings.sources[name].sender()
    say(f"To connect {provider.title}:")
    for number, step in enumerate(provider.instructions(settings.server.hook_url(name)), 1):
        say(f"  {number}. {step}")
    say(f"\n{_secret_line(settings, name)}")
    if settings.server.public_url is None:
        say("That URL works only on this machine. Set public_url under [server] to what senders reach.")


def _secret_line(settings: Settings, name: str) -> str:
    source = settings.sources[name]
    secret = source.secret[0]
    # Output that is not a terminal is usually a log.
    if sys.stdout.isatty() and source.sender().accepts_our_secret:
        return f"The secret is {secret.value}"
    return f"The secret is in {secret.file or 'the settings'}"


def _choose_secret(provider: str, file: Path | None) -> str:
    if file is not None:
        return (sys.stdin.read() if str(file) == "-" else file.read_text(encoding="utf-8-sig")).strip()
    if not PROVIDERS[provider].accepts_our_secret and sys.stdin.isatty():
        given = getpass.getpass("The sender's signing secret (empty to set it later): ")
        if given.strip():
            return given.strip()
    if not PROVIDERS[provider].accepts_our_secret:
        say("The sender makes the secret. A random one stands in until you write that into its file.")
    return edit.new_secret(provider)


def _read_option(written: str) -> tuple[str, Any]:
    key, equals, text = written.partition("=")
    if not equals:
        raise UserError(f"--option takes KEY=VALUE, not {written!r}")
    if key.strip() in ("secret", "provider", "name"):
        raise UserError("--option is for the other keys; see --provider and --secret-file")
    try:
        return key.strip(), tomlkit.value(text)
    except TOMLKitError:
        return key.strip(), text
