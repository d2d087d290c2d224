"""HOST:PORT, as options take it."""

import re

from moorage.model.errors import BadInput

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]*):([0-9]{1,5})", re.ASCII)


def host_and_port(option: str, text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    if not match or int(match[2]) > 65535:
        raise BadInput(f"{option}: {text!r} is not HOST:PORT")
    return match[1].strip("[]") or "127.0.0.1", int(match[2])
