"""Declaring pages. They are endpoints whose bodies are forms, and which answer with a `View` or a `Done`."""

from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta, Struct, inspect

from appliance.access.gate import read_form
from appliance.api.endpoints import Endpoint, Endpoints
from appliance.config.settings import Settings
from appliance.model.scope import Sight

Limit = Annotated[int, Meta(ge=1, le=200)]


class View:
    """A template and what it shows."""

    def __init__(self, template: str, /, http_status: int = 200, **shown: object) -> None:
        self.template = template
        self.http_status = http_status
        self.shown = shown


class Done(Struct):
    """Where to go next, and what that page says once. The audit log keeps the outcome."""

    # None is back to the page that the form was on.
    next_page: str | None
    outcome: str | None = None
    # Shown on the next page and then forgotten.
    secret: str | None = None
    # A next step on another site: its label and address.
    link: tuple[str, str] | None = None


class Scoped(Struct, kw_only=True):
    """The query of a page that may be narrowed to one workspace."""

    workspace: str | None = None


class _Page(Endpoint):
    async def read_body(self, request: web.Request, kind: Any) -> object:
        form = await read_form(request)
        described = inspect.type_info(kind)
        assert isinstance(described, inspect.StructType)
        return {
            field.name: form[field.name] if _is_list(field.type) else form[field.name][-1]
            for field in described.fields
            if field.name in form
        }


def sources_in(sight: Sight, settings: Settings) -> list[str]:
    seen = sight.sources(settings.sources)
    return [name for name in settings.sources if seen is None or name in seen]


def listed(text: str | None) -> list[str] | None:
    """What was typed with commas between. Nothing at all leaves a filter open."""
    return [item.strip() for item in (text or "").split(",") if item.strip()] or None


class Pages(Endpoints):
    kind = _Page


def _is_list(kind: inspect.Type) -> bool:
    choices = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return any(isinstance(choice, inspect.ListType) for choice in choices)
