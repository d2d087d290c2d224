"""Durations as Go writes them, and days."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(rf"([0-9]{{1,20}}(?:\.[0-9]{{0,20}})?|\.[0-9]{{1,20}})({'|'.join(_SECONDS)})")
PATTERN = f"^(?:{_PART.pattern})+$"
# Go's own limit, about 292 years.
_LONGEST_SECONDS = 2**63 / 1e9


def parse_duration(text: str) -> float:
    """In seconds, and never negative."""
    if text == "0":
        return 0.0
    if not text or _PART.sub("", text):
        raise ValueError(f"{text[:80]!r} is not a duration such as 500ms, 90s, 1h30m or 2d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{text[:80]!r} is longer than 292 years")
    return round(seconds, 9)


def format_duration(seconds: float) -> str:
    """In whole seconds, such as 1d12h or 45s."""
    parts, left = [], round(seconds)
    for unit in "dhms":
        count, left = divmod(left, int(_SECONDS[unit]))
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts) or "0s"
