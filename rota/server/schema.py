"""The OpenAPI description of the routes."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import msgspec
from litestar import Litestar, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme, Server

from rota.client.errors import Failure
from rota.eventstore.tasks import in_thread
from rota.server.access import READERS, roles_of
from rota.server.description import ARGUMENTS, OVERVIEW

_COMPONENT = "#/components/schemas/{name}"


def schema_route(routes: Sequence[HTTPRouteHandler]) -> HTTPRouteHandler:
    describe = cache(partial(_describe, routes))

    @get("/v1/openapi.json", opt=READERS)
    async def openapi() -> dict[str, Any]:
        return await in_thread(describe)

    return openapi


def _describe(routes: Sequence[HTTPRouteHandler]) -> dict[str, Any]:
    """It takes an app of its own, which is never served, since a schema brings Litestar's pages."""
    config = OpenAPIConfig(
        title="Rota",
        version="1",
        description=OVERVIEW,
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
        servers=[Server(url="..")],
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
    )
    schema = Litestar(routes, openapi_config=config, logging_config=None).openapi_schema.to_schema()
    schema["paths"]["/health"]["get"]["security"] = []
    _describe_failures(schema)
    for route in routes:
        (path,), (method,) = route.paths, route.http_methods
        if operation := schema["paths"].get(path, {}).get(method.lower()):
            operation["x-roles"] = list(roles_of(route, method))
            _describe_arguments(operation, schema["components"]["schemas"])
    return schema


def _describe_arguments(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    arguments = {each["name"]: each for each in operation.get("parameters", ())}
    for media in operation.get("requestBody", {}).get("content", {}).values():
        arguments |= schemas[media["schema"]["$ref"].rpartition("/")[2]]["properties"]
    for name, argument in arguments.items():
        if text := ARGUMENTS.get(f"{operation['operationId']} {name}", ARGUMENTS.get(name)):
            argument.setdefault("description", text)


def _describe_failures(schema: dict[str, Any]) -> None:
    """Rota's form of errors replaces Litestar's."""
    (failure,), components = msgspec.json.schema_components([Failure], ref_template=_COMPONENT)
    schema["components"]["schemas"].update(components)
    refusal = {"description": "An error", "content": {"application/json": {"schema": failure}}}
    for operations in schema["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("400", None)
            operation["responses"]["default"] = refusal
