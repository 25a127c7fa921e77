"""Structured logs: an event's name, then fields. Never log a sender's address, key or report."""

import json
import logging
from datetime import UTC, datetime

log = logging.getLogger("hushtally.collector")


def event(level: int, name: str, **fields: object) -> None:
    pairs = "".join(
        f" {key}={json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()
    )
    log.log(level, "%s%s", name, pairs, extra={"event": name, "fields": fields})


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level = record.levelname.lower()
        if not self._as_json:
            return f"{time} {level} {super().format(record)}"
        name = getattr(record, "event", None) or super().format(record)
        head = {"time": time, "level": level, "pid": record.process, "event": name}
        return json.dumps(head | getattr(record, "fields", {}))


def log_to_stderr(style: str) -> None:
    """`style` is "text" or "json"."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=style == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    log.setLevel(logging.INFO)
