"""Times and days, as options take them and results give them."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from moorage.model.duration import parse_duration
from moorage.model.errors import BadInput

TIME_HELP = "So long ago, such as 24h, or a time such as 2026-03-01T12:00:00Z."


def time_of(option: str, text: str, now: datetime) -> datetime:
    """Parses a duration before `now`, such as 24h, or an ISO 8601 date or time. The default zone is UTC."""
    with suppress(ValueError):
        return now - timedelta(seconds=parse_duration(text))
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{option}: {text!r:.100} is neither a duration such as 90m or 7d, nor a time such as 2026-03-01T12:00:00Z"
        ) from None


def day_of(option: str, text: str, now: datetime) -> date:
    """Parses a date, or a duration before `now`, such as 7d."""
    with suppress(ValueError):
        return (now - timedelta(seconds=parse_duration(text))).date()
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise BadInput(
            f"{option}: {text!r:.100} is neither a day such as 2026-03-01 nor a duration such as 7d. "
            "Usage is kept by the day, in UTC"
        ) from None


def midnight_before(time: datetime) -> datetime:
    """In UTC. The auditor restates everything at the first change after it."""
    return time.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def day_text(time: datetime) -> str:
    return f"{time:%Y-%m-%d}"


def second_text(time: datetime) -> str:
    """For a time in UTC."""
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def time_text(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_of(option: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise BadInput(f"{option}: {error}") from None
