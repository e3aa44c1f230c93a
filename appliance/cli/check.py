"""`hookstead check`"""

import shutil

from appliance.alerts.sending import unusable_channels
from appliance.cli.options import LOCAL, Json, Local
from appliance.cli.output import print_json, say
from appliance.config.load import load_settings
from appliance.model.text import counted


def check(*, json: Json = False, where: Local = LOCAL) -> None:
    file = where.folder().settings_file
    settings = load_settings(file)
    warnings = [
        f"routes.{name}: {route.command[0]} is not a program that can be run"
        for name, route in settings.routes.items()
        if route.command and not shutil.which(route.program(file.parent), path=(route.env or {}).get("PATH"))
    ] + [
        f"routes.{name}: cwd {route.cwd} is not a folder"
        for name, route in settings.routes.items()
        if route.cwd and not route.cwd.is_dir()
    ]
    warnings += unusable_channels(settings.alerts)
    named = {kind: list(getattr(settings, kind)) for kind in ("sources", "workspaces", "routes", "alerts")}
    if json:
        print_json({"file": str(file), **named, "warnings": warnings})
        return
    say(f"{file} is valid: " + ", ".join(counted(len(names), kind[:-1]) for kind, names in named.items()))
    for warning in warnings:
        say(f"warning: {warning}")
