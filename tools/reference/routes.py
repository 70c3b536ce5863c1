"""The page of the routes, from the OpenAPI description and the metrics that a server gives."""

import asyncio
import re

import httpx
import msgspec

from rota import Engine
from rota.server import Token, create_app
from tools.reference.markdown import code, link, table
from tools.reference.python import page_of


async def served(*paths):
    secret = "s" * 32
    async with Engine(":memory:") as engine:
        app = create_app(engine, tokens=[Token("reader", secret=secret, role="read")])
        transport, headers = httpx.ASGITransport(app), {"Authorization": f"Bearer {secret}"}
        async with httpx.AsyncClient(transport=transport, headers=headers) as client:
            return [await client.get(f"http://localhost{path}") for path in paths]


def page():
    description, metrics = asyncio.run(served("/v1/openapi.json", "/metrics"))
    document = description.json()
    routes = sorted(
        (method.upper(), path, operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    )
    yield from ("# HTTP routes", document["info"]["description"], "## Metrics")
    yield "`GET /metrics` gives these, in Prometheus' text format."
    described = re.findall(r"# HELP (\S+) (.*)\n# TYPE \S+ (\w+)", metrics.text)
    rows = [(code(name), kind, text) for name, text, kind in described if "_created" not in name]
    yield table(["Metric", "Type", "Meaning"], sorted(rows))
    for heading, wanted in (("Routes that read", "GET"), ("Routes that change", "POST")):
        chosen = {f"{method} {path}": each for method, path, each in routes if method == wanted}
        yield f"## {heading}"
        yield ", ".join(map(link, chosen))
        for route, operation in chosen.items():
            yield from _section(route, operation, document["components"]["schemas"])


def _section(route, operation, schemas):
    yield f"### {route}"
    yield operation["description"]
    roles = ", ".join(map(code, operation["x-roles"]))
    status, answer = next(iter(operation["responses"].items()))
    shape = next((_type(each.get("schema", {})) for each in answer.get("content", {}).values()), "")
    body = f" with {shape}" * ("python.md" in shape)
    yield f"{f'Roles: {roles}' if roles else 'It needs no token'}. It answers {status}{body}."
    rows = [
        _row(each["name"], {**each["schema"], **each}, each["required"])
        for each in operation.get("parameters", ())
    ]
    yield table(["Parameter", "Type", "Default", "Meaning"], rows)
    for media in operation.get("requestBody", {}).get("content", {}).values():
        body = schemas[_name(media["schema"])]
        rows = [_row(name, e, name in body["required"]) for name, e in body["properties"].items()]
        yield table(["Key of the body", "Type", "Default", "Meaning"], rows)


def _row(name, schema, is_required):
    default = code(msgspec.json.encode(schema["default"]).decode()) if "default" in schema else ""
    meaning = schema.get("description", "")
    return code(name), _type(schema), "required" if is_required else default, meaning


def _name(schema):
    return schema["$ref"].rpartition("/")[2]


def _type(schema):
    if "$ref" in schema:
        name = _name(schema).rpartition("_")[2]
        return link(name, page_of(name)) if page_of(name) else "object"
    if options := schema.get("oneOf"):
        return " or ".join(dict.fromkeys(_type(e) for e in options if e.get("type") != "null"))
    if schema.get("type") == "array":
        return f"list of {_type(schema['items'])}"
    return schema.get("format") or schema.get("type", "any")
