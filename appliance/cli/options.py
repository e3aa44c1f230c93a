"""Options that many commands share."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from appliance.config.folder import DataFolder
from appliance.host.sudo import stand_in_for_service

Json = Annotated[bool, Parameter(name="--json", help="Print JSON.")]


@Parameter(name="*", group="Where")
@dataclass(frozen=True, kw_only=True)
class Local:
    data: Path | None = None
    """The data folder. Else $HOOKSTEAD_DATA, /var/lib/hookstead if it exists, or ~/.local/share/hookstead."""
    config: Path | None = None
    """The settings file, if it is not hookstead.toml in the data folder."""

    def folder(self) -> DataFolder:
        folder = DataFolder.find(self.data, self.config)
        if os.geteuid() == 0:
            stand_in_for_service(folder)
        return folder


@Parameter(name="*", group="Where")
@dataclass(frozen=True, kw_only=True)
class Remote(Local):
    server: Annotated[str | None, Parameter(env_var="HOOKSTEAD_SERVER")] = None
    """Another machine's admin URL. Its token comes from $HOOKSTEAD_TOKEN."""


LOCAL, REMOTE = Local(), Remote()
