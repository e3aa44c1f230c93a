"""The `hookstead` command. Each subcommand is imported only when it is used, so that all start quickly."""

import os
import sys

from cyclopts import App, Parameter

from appliance import __version__
from appliance.model.errors import UserError
from appliance.model.text import printable

COMMANDS = {
    "serve": ("serve:serve", "Receive webhooks and work through them."),
    "demo": ("demo:demo", "Run a throwaway instance with made-up traffic."),
    "status": ("status:status", "Show what is stored, what waits and what needs attention."),
    "check": ("check:check", "Check the settings file."),
    "send": ("send:send", "Sign a file or a built-in sample, and post it."),
    "source": ("sources:app", "Add and list sources, and rotate their secrets."),
    "deliveries": ("deliveries:app", "List, search and show deliveries."),
    "refusals": ("deliveries:refusals", "List recent refused requests, and why."),
    "tasks": ("tasks:app", "List, replay and drop tasks."),
    "pause": ("tasks:pause", "Stop starting a route's or a workspace's tasks."),
    "resume": ("tasks:resume", "End a pause."),
    "tail": ("tail:tail", "Follow changes as they happen."),
    "listen": ("listen:listen", "Hand a pull route's deliveries to a local URL or command."),
    "alerts": ("alerts:app", "List alerts, and send a test."),
    "insights": ("insights:insights", "Show figures on CI and pull requests."),
    "redeliver": ("recovery:redeliver", "Ask senders again for what was missed."),
    "sync": ("recovery:sync", "Fetch what changed from the providers' APIs."),
    "installations": ("recovery:installations", "List a GitHub App's installations, and adopt one."),
    "search": ("search:search", "Search the code index."),
    "user": ("users:app", "Manage who may use the console."),
    "token": ("tokens:app", "Manage API tokens."),
    "erase": ("erase:erase", "Erase a person, or what only a removed workspace held."),
    "backup": ("backup:backup", "Write a backup of the data, settings and secrets."),
    "restore": ("backup:restore", "Bring a backup back."),
    "doctor": ("doctor:doctor", "Look for trouble, and say how to fix it."),
    "install": ("install:install", "Install or upgrade the systemd service."),
}


def build_app() -> App:
    app = App(
        name="hookstead",
        help="A webhook appliance: it stores every webhook before it answers, then puts it to use.",
        version=f"hookstead {__version__}",
        default_parameter=Parameter(negative=()),
    )
    for place, (name, (target, summary)) in enumerate(COMMANDS.items()):
        app.command(f"appliance.cli.{target}", name=name, help=summary, sort_key=place)
    # How the one-file build, which has no `python -m`, starts the indexer.
    app.command("appliance.codeindex.child:main", name="index-child", show=False)
    return app


def main() -> None:
    try:
        build_app()()
    except UserError as error:
        sys.exit(f"hookstead: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # As with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(f"hookstead: {error.filename or 'error'}: {error.strerror or error}")
