"""`hookstead status`"""

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say, styled
from appliance.model.text import counted, printable
from appliance.model.units import spell_duration, spell_size

_STATES = ("queued", "leased", "done", "ignored", "dead")


def status(*, workspace: str | None = None, json: Json = False, where: Remote = REMOTE) -> None:
    report = Client.to(where).get("/status", workspace=workspace)
    if json:
        print_json(report)
        return
    stored = counted(report["deliveries"], "delivery", "deliveries")
    say(
        f"Hookstead {report['version']}, started {ago(report['started_at'])}: "
        f"{stored} in {spell_size(report['database_bytes'])}\n"
    )
    print_table(
        ("source", "provider", "deliveries", "last", "url"),
        (
            (one["name"], one["provider"], one["deliveries"], ago(one["last_received_at"]), one["url"])
            for one in report["sources"]
        ),
    )
    say()
    print_table(
        ("route", "workspace", *_STATES, "oldest wait"),
        (
            (
                one["route"],
                one["workspace"],
                *(one[state] for state in _STATES),
                one["oldest_wait_seconds"] and spell_duration(one["oldest_wait_seconds"]),
            )
            for one in report["routes"]
        ),
        empty="No routes yet: deliveries are stored, and nothing else is done with them.",
    )
    say()
    for notice in report["notices"]:
        print(
            styled(f"{notice['level']}:", "31" if notice["level"] == "problem" else "2"),
            printable(notice["message"]),
        )
    if all(notice["level"] != "problem" for notice in report["notices"]):
        print(styled("All is well.", "32"))
