"""[index]: which repositories are indexed for code search."""

from appliance.config.values import Globs, Section


class Index(Section):
    # Defaults to the resources under [reviews]. An empty list turns the index off.
    resources: tuple[str, ...] | None = None
    # Paths to leave out, besides generated, vendored and lock files.
    ignore: Globs | None = None
