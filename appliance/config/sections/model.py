"""[model]: an OpenAI-compatible server."""

from appliance.config.values import Secret, Section, WebUrl


class Model(Section):
    url: WebUrl
    name: str | None = None
    embeddings: str | None = None
    key: Secret | None = None
