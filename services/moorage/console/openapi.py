"""The API's OpenAPI document. `python -m moorage.console.openapi DIR` writes it."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import msgspec

from moorage.console.errors import Status
from moorage.console.routes import PREFIX, ROUTES, Route

_FAILURES = {
    "400": "A parameter is unknown, or its value is not allowed.",
    "401": "The request has no valid bearer token.",
    "403": "The caller may not list Jobs in that namespace, or in all namespaces if the path names none.",
    "404": "There is no such thing.",
    "429": "The caller has asked for too much. Retry-After says how long to wait.",
    "503": "The console is still reading the log, or cannot ask Kubernetes about access.",
}


def document() -> dict[str, Any]:
    kinds = [Status, *(route.result for route in ROUTES)]
    (status, *results), schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "The Moorage console",
            "version": "1",
            "description": "Read-only. Keys may be added. Amounts are in cores, bytes or units, and times in RFC 3339.",
        },
        "servers": [{"url": PREFIX}],
        "security": [{"kubernetes": []}],
        "paths": {each.path: {"get": _operation(each, result)} for each, result in zip(ROUTES, results, strict=True)},
        "components": {
            "securitySchemes": {"kubernetes": {"type": "http", "scheme": "bearer"}},
            "responses": {code: _response(meaning, status) for code, meaning in _FAILURES.items()},
            "schemas": schemas,
        },
    }


def _operation(route: Route, result: dict[str, Any]) -> dict[str, Any]:
    _, schemas = msgspec.json.schema_components([route.question])
    query = schemas[route.question.__name__]["properties"]
    named = re.findall(r"\{(\w+)\}", route.path)
    return {
        "operationId": route.answer.__name__ + ("InNamespace" if named else ""),
        "summary": route.summary,
        "parameters": [
            *({"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in named),
            *({"name": name, "in": "query", "schema": schema} for name, schema in query.items()),
        ],
        "responses": {
            "200": _response("The answer.", result),
            **{code: {"$ref": f"#/components/responses/{code}"} for code in _FAILURES},
        },
    }


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the console's OpenAPI document.")
    parser.add_argument("directory", type=Path)
    (parser.parse_args().directory / "openapi.json").write_text(json.dumps(document(), indent=2) + "\n")


if __name__ == "__main__":
    main()
