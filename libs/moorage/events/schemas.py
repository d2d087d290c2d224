"""JSON Schema for each topic's values, and AsyncAPI for all. `python -m moorage.events.schemas DIR` writes them."""

import argparse
import json
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import msgspec

from moorage.events.asyncapi import asyncapi
from moorage.events.audit import AnyEvent
from moorage.events.codec import BATCHES, FACTS
from moorage.events.topics import LAYOUTS, LIVENESS_TOPIC, OWNER_TOPIC, Heartbeat, Ownership
from moorage.events.usage import CHANGELOG_TOPIC, POSITION_TOPIC, AnyRow, Position


def schema_files() -> dict[str, str]:
    """The text of each file, by name."""
    facts: list[Any] = [FACTS[name] for name in sorted(FACTS)]
    values: dict[str, Any] = {
        OWNER_TOPIC: Ownership,
        "state": reduce(or_, [*facts, None]),
        LIVENESS_TOPIC: Heartbeat,
        "audit": AnyEvent,
        POSITION_TOPIC: Position,
        CHANGELOG_TOPIC: AnyRow | None,
    }
    values.update(BATCHES.items())
    documents = {"asyncapi.json": asyncapi()}
    for topic in LAYOUTS:
        heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"A value on {topic}"}
        schema = json.dumps(msgspec.json.schema(values[topic]))
        documents[f"{topic}.json"] = heading | json.loads(schema, object_hook=_portable)
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


def _portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Drops two redundant keywords that AsyncAPI's tools, which read every schema as draft 7, take otherwise."""
    if "propertyName" in schema.get("discriminator", ()):
        del schema["discriminator"]
    if "prefixItems" in schema:
        schema.pop("items", None)
    return schema


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a JSON Schema for each topic.")
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (directory / name).write_text(text)


if __name__ == "__main__":
    main()
