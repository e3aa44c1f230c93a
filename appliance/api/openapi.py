"""The API's description, made from the endpoints themselves."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from aiohttp import web

from appliance import __version__
from appliance.api.endpoints import Endpoint

PREFIX = "/api/v1"


class Problem(msgspec.Struct):
    message: str


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    kinds: list[Any] = [Problem]
    for endpoint in endpoints:
        kinds += [endpoint.parameters.get("query"), endpoint.parameters.get("body")]
        kinds += [endpoint.result] if _answers_json(endpoint) else []
    kinds = list(dict.fromkeys(kind for kind in kinds if kind))
    references, components = msgspec.json.schema_components(
        kinds,
        ref_template="#/components/schemas/{name}",
        schema_hook=lambda kind: {"description": "Any JSON"},
    )
    schemas = dict(zip(kinds, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(
            endpoint, schemas, components
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hookstead", "version": __version__},
        "servers": [{"url": PREFIX}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _answers_json(endpoint: Endpoint) -> bool:
    return endpoint.result not in (web.StreamResponse, web.Response, web.WebSocketResponse)


def _operation(endpoint: Endpoint, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    def content(kind: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[kind]}}}

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", endpoint.path)
    ]
    if query := endpoint.parameters.get("query"):
        fields = components[schemas[query]["$ref"].rpartition("/")[2]]
        parameters += [
            {"name": name, "in": "query", "required": name in fields.get("required", ()), "schema": schema}
            for name, schema in fields["properties"].items()
        ]
    summary, _, details = (inspect.getdoc(endpoint.handler) or "").partition("\n")
    operation = {
        "operationId": endpoint.handler.__name__,
        "summary": summary,
        "description": f"{details}\n\nNeeds: {endpoint.needs}.".strip(),
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", **(content(endpoint.result) if _answers_json(endpoint) else {})},
            "default": {"description": "Why not", **content(Problem)},
        },
    }
    if body := endpoint.parameters.get("body"):
        operation["requestBody"] = content(body)
    return operation
