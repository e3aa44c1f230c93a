"""Bringing a database up to date with the numbered files in `migrations/`."""

from importlib.resources import files

import apsw

from appliance.model.errors import UserError


def migrations() -> dict[int, str]:
    scripts = (
        script
        for script in (files("appliance.store") / "migrations").iterdir()
        if script.name.endswith(".sql")
    )
    return dict(sorted((int(script.name.partition("_")[0]), script.read_text("utf-8")) for script in scripts))


def migrate(db: apsw.Connection) -> None:
    scripts = migrations()
    version = db.pragma("user_version")
    if version > max(scripts):
        raise UserError(
            f"{db.filename} has format {version}, from a newer Hookstead; this one reads up to {max(scripts)}"
        )
    if version == max(scripts):
        return
    with db:
        for number, script in scripts.items():
            if number > version:
                db.execute(script).fetchall()
        db.pragma("user_version", max(scripts))
