"""[index]: which repositories are indexed for code search."""

from appliance.config.values import Globs, Section


class Index(Section):
    # Defaults to the resources under [reviews].
    resources: Globs | None = None
