"""[reviews]: which pull requests the model reviews."""

from appliance.config.values import Globs, Section


class Reviews(Section):
    resources: Globs
