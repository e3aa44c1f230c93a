"""Jinja2, and how values are written on a page. This is imported when the first page is asked for."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from appliance import __version__
from appliance.console import assets, charts, json_view, looks
from appliance.model.clock import moment
from appliance.model.text import counted, printable
from appliance.model.units import DAY, HOUR, MINUTE, spell_size


def render(template: str, context: dict[str, Any]) -> str:
    context["ui"] = _environment().get_template("parts.html").make_module(context)
    return _environment().get_template(f"{template}.html").render(context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("appliance.console"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {
        "version": __version__,
        "assets": assets.version(),
        "charts": charts,
        "icons": looks.ICONS,
        "look_of": looks.look_of,
    }
    environment.filters |= {
        "counted": counted,
        "duration": duration,
        "json_view": json_view.highlighted,
        "moment": moment,
        "number": "{:,}".format,
        "pairs": _pairs,
        "percent": lambda share: "—" if share is None else f"{round(share * 100, 1):g}%",
        "sentence": _sentence,
        "since": _since,
        "size": spell_size,
        "words": lambda name: name.replace("_", " "),
    }
    environment.tests["web_link"] = lambda url: str(url).lower().startswith(("https://", "http://"))
    return environment


def _as_text(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if type(value) is str else value


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "—"
    if 0 < seconds < 1:
        return f"{max(seconds * 1000, 1):.0f} ms"
    whole = max(round(seconds), 0)
    for large, small, units in ((DAY, HOUR, "dh"), (HOUR, MINUTE, "hm"), (MINUTE, 1, "ms")):
        if whole >= large:
            rest = whole % large // small
            return f"{whole // large}{units[0]}" + (f" {rest}{units[1]}" if rest else "")
    return f"{whole}s"


def _since(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    if abs(seconds) < 1:
        return "just now"
    rough = duration(abs(seconds)).partition(" ")[0]
    return f"{rough} ago" if seconds > 0 else f"in {rough}"


def _sentence(message: str) -> Markup:
    """One of our own messages, with a capital, a full stop, and its `commands` set as code."""
    text = printable(message[:1].upper() + message[1:]) + ("" if message.endswith((".", "?", ")")) else ".")
    pieces = text.split("`") if text.count("`") % 2 == 0 else [text]
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if place % 2 else piece for place, piece in enumerate(pieces)
    )


def _pairs(details: Mapping[str, object]) -> str:
    named = ((key.replace("_", " "), value) for key, value in details.items() if key != "outcome")
    outcome = str(details.get("outcome", "")).partition(". ")[0].rstrip(".")
    pairs = [key if value is True else f"{key} {value}" for key, value in named if str(value) not in outcome]
    return " · ".join(filter(None, [outcome, *pairs]))
