"""Writing alert rules, and reading what their channels got."""

import json


def rule(name, *channels, **keys):
    keys["notify"] = [getattr(channel, "notify", channel) for channel in channels]
    return f"[alerts.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def titles(channel):
    return [received.json["title"] for received in channel.received]


def last_text(channel):
    return "{title}\n{message}".format(**channel.received[-1].json)
