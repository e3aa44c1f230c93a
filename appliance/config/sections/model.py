"""[model]: an OpenAI-compatible server."""

from typing import Annotated

from msgspec import Meta

from appliance.config.values import Positive, Secret, Section, WebUrl
from appliance.model.units import MINUTE, Duration


class Model(Section):
    url: WebUrl
    name: str | None = None
    key: Secret | None = None
    # How much one call may hold, question and answer together.
    context_tokens: Annotated[int, Meta(ge=2048)] = 8192
    timeout: Duration = Duration(10 * MINUTE)
    concurrency: Positive = 1
    embeddings: str | None = None
    # For servers that hold one model each. The key goes there only if it is the same origin as `url`.
    embeddings_url: WebUrl | None = None
    embeddings_key: Secret | None = None

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise ValueError("timeout must be more than zero")
