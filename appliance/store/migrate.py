"""Bringing a database up to date with the numbered files in `migrations/`."""

from functools import cache
from importlib.resources import files

import apsw

from appliance.model.errors import UserError


@cache
def migrations() -> dict[int, str]:
    scripts = (
        script
        for script in (files("appliance.store") / "migrations").iterdir()
        if script.name.endswith(".sql")
    )
    return dict(sorted((int(script.name.partition("_")[0]), script.read_text("utf-8")) for script in scripts))


def newest_format() -> int:
    return max(migrations())


def refuse_if_newer(name: object, version: int) -> None:
    if version > newest_format():
        raise UserError(
            f"{name} has format {version}, from a newer Hookstead; this one reads up to {newest_format()}. "
            "Nothing was changed. Run the newer one, or restore the backup from before the upgrade"
        )


def migrate(db: apsw.Connection) -> None:
    """All at once, so that a failure leaves a database that the older Hookstead still reads."""
    version = db.pragma("user_version")
    if version < newest_format():
        with db:
            for number, script in migrations().items():
                if number > version:
                    db.execute(script).fetchall()
            db.pragma("user_version", newest_format())
