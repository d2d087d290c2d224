"""Log records as text or JSON, one line each."""

import json
import logging
import sys
from datetime import UTC, datetime
from types import TracebackType
from typing import Annotated, Literal

import typer

from moorage.cli.output import printable

LogFormat = Literal["text", "json"]
LogLevel = Literal["debug", "info", "warning", "error"]
LogFormatOption = Annotated[
    LogFormat, typer.Option(envvar="MOORAGE_LOG_FORMAT", case_sensitive=False, help="How to write standard error.")
]
LogLevelOption = Annotated[
    LogLevel, typer.Option(envvar="MOORAGE_LOG_LEVEL", case_sensitive=False, help="debug adds every decision.")
]


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        library = "" if record.name.startswith("moorage") else f"{record.name}: "
        fields = "".join(f" {name}={_word(value)}" for name, value in _fields(self, record).items())
        return printable(f"{record.levelname.lower()}: {library}{record.getMessage()}{fields}")


class Json(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "msg": record.getMessage(),
        }
        return json.dumps(line | _fields(self, record))


def to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Text())
    logging.basicConfig(handlers=[handler])


def configure(format: LogFormat, level: LogLevel, service: str) -> None:
    """Sets up logging for `moorage run`. `service` labels the records that name no service themselves."""
    root, number = logging.getLogger(), logging.getLevelNamesMapping()[level.upper()]
    logging.getLogger("moorage").setLevel(number)
    # Libraries stay at warnings, since below that they print requests and credentials.
    root.setLevel(max(number, logging.WARNING))
    if format == "json":
        for handler in root.handlers:
            handler.setFormatter(Json(service))
        logging.captureWarnings(True)
        sys.excepthook = _log_crash


def _log_crash(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    logging.getLogger("moorage").critical("stopped by %s", kind.__name__, exc_info=(kind, error, traceback))


def _fields(formatter: logging.Formatter, record: logging.LogRecord) -> dict[str, object]:
    fields: dict[str, object] = getattr(record, "fields", {})
    return fields | {"exception": formatter.formatException(record.exc_info)} if record.exc_info else fields


def _word(value: object) -> str:
    """A field's value as text, quoted if it could be taken for more than one field."""
    text = ",".join(value) if isinstance(value, tuple) else str(value)
    return text if text and set(text).isdisjoint(' "=\\') else json.dumps(text, ensure_ascii=False)
