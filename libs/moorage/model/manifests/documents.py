"""Raw documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Document:
    content: dict[str, Any]
    # Such as "a.yaml, line 12".
    source: str


def read_documents(path: str) -> Iterator[Document]:
    """The mappings in a file, a folder or `-`, with lists of objects taken apart. Raises BadInput."""
    raise NotImplementedError
