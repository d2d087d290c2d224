"""The AsyncAPI document: each topic's settings, keys and headers, and which service reads and writes it."""

from typing import get_args

from moorage.events import audit
from moorage.events.codec import BATCHES, FACTS, FORMAT, FORMAT_HEADERS, Headers
from moorage.events.records import Writer
from moorage.events.topics import GROUPS, LAYOUTS, LIVENESS_TOPIC, OWNER_TOPIC, SERVICES, Layout
from moorage.events.usage import CHANGELOG_TOPIC, POSITION_TOPIC
from moorage.model.meta import Json

_BINDING = {"bindingVersion": "0.5.0"}


def asyncapi() -> Json:
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Moorage",
            "version": FORMAT.decode(),
            "description": "The version is that of the format. Keys and headers are UTF-8 text. "
            "Readers must ignore fields and headers that they do not know.",
        },
        "defaultContentType": "application/json",
        "channels": {topic: _channel(topic, layout) for topic, layout in LAYOUTS.items()},
        "operations": {
            f"{service}-{action}s-{topic}": _operation(service, action, topic)
            for topic, layout in LAYOUTS.items()
            for action, services in (("send", layout.writers), ("receive", layout.readers))
            for service in services
            if service in SERVICES
        },
    }


def _channel(topic: str, layout: Layout) -> Json:
    settings = {**layout.settings, "cleanup.policy": [layout.settings["cleanup.policy"]]}
    key, headers = _envelope(topic)
    message: Json = {
        "headers": headers,
        "payload": {"$ref": f"{topic}.json"},
        "bindings": {"kafka": {"key": key, **_BINDING}},
    }
    if topic == "audit":
        message["contentType"] = "application/cloudevents+json"
    return {
        "address": "{prefix}" + topic,
        "description": layout.about,
        "parameters": {"prefix": {"description": "The Configuration's topicPrefix.", "default": "moorage."}},
        "messages": {"record": message},
        "bindings": {"kafka": {"partitions": layout.partitions, "topicConfiguration": settings, **_BINDING}},
    }


def _envelope(topic: str) -> tuple[Json, Json]:
    """The schemas of the key and of the headers."""
    if topic in BATCHES or topic == LIVENESS_TOPIC:
        return {"type": "null"}, _headers(FORMAT_HEADERS)
    state = _headers(FORMAT_HEADERS)
    state["required"] += ["writer", "epoch"]
    state["properties"] |= {
        "writer": {"enum": list(get_args(Writer))},
        "epoch": _text("The token of the writer's epoch."),
        "sequence": _text("How many records the epoch wrote before this one.") | {"pattern": "^[0-9]+$"},
        "traceparent": _text("W3C trace context, if the workload is traced."),
    }
    return {
        OWNER_TOPIC: (_text("Random, so that compaction keeps every record."), _headers(FORMAT_HEADERS)),
        "state": (_text("TAG/ID") | {"pattern": f"^({'|'.join(sorted(FACTS))})/"}, state),
        "audit": (_text("The uid of the workload, or else the event's subject."), _headers(audit.HEADERS)),
        POSITION_TOPIC: ({"const": "position"}, _headers(())),
        CHANGELOG_TOPIC: (_text("The key of a row in the accountant's table."), _headers(())),
    }[topic]


def _headers(fixed: Headers) -> Json:
    properties = {name: {"const": value.decode()} for name, value in fixed}
    return {"type": "object", "properties": properties, "required": list(properties)}


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


def _operation(service: str, action: str, topic: str) -> Json:
    operation: Json = {"action": action, "channel": {"$ref": f"#/channels/{topic}"}, "tags": [{"name": service}]}
    if (service, topic) in (("scorer", "requests"), ("accountant", "audit")):
        group = _text(f"The prefix, and then {GROUPS[service]}.")
        operation["bindings"] = {"kafka": {"groupId": group, **_BINDING}}
    return operation
