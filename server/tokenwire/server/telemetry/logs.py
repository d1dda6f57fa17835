"""Writing logs to standard error, as text or JSON. Each key of `extra` becomes a named field."""

import json
import logging
from datetime import UTC, datetime

from tokenwire.server.settings import LogFormat, Settings

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Formatter(logging.Formatter):
    """A formatter that writes JSON, or text such as `TIME warning a call failed skipped=2`."""

    def __init__(self, form: LogFormat) -> None:
        super().__init__()
        self._form = form

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._form is LogFormat.json:
            head = {"time": time, "level": level, "pid": record.process, "message": message}
            return json.dumps(head | fields, default=str)
        pairs = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return " ".join([time, level, message, *pairs])


def configure_logs(settings: Settings) -> None:
    """Send this process's logs to standard error, in the configured format and level."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format))
    # Libraries log only warnings and errors, whatever our own level is.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("tokenwire").setLevel(settings.log_level.upper())
