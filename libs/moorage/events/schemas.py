"""JSON Schema for each topic's values. `python -m moorage.events.schemas DIR` writes the files."""

import argparse
import json
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import msgspec

from moorage.events.codec import BATCHES, FACTS


def schema_files() -> dict[str, str]:
    """The text of each file, by name."""
    kinds: list[Any] = [FACTS[name] for name in sorted(FACTS)]
    values = [("state", reduce(or_, [*kinds, None])), *BATCHES.items()]
    files = {}
    for topic, value in values:
        heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"A value on {topic}"}
        files[f"{topic}.json"] = json.dumps(heading | msgspec.json.schema(value), indent=2) + "\n"
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a JSON Schema for each topic.")
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (directory / name).write_text(text)


if __name__ == "__main__":
    main()
