"""Turning tracing on if the standard `OTEL_*` variables ask for it."""

import logging
import os

from tokenwire.server.telemetry.traces import Tracer

_log = logging.getLogger(__name__)

_ENDPOINTS = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
# The variables whose values are keywords, such as `grpc`, or lists of keywords, end like this.
_KEYWORDS = (
    *("_DISABLED", "_INSECURE", "_EXPORTER", "_PROTOCOL"),
    *("_COMPRESSION", "_SAMPLER", "_PROPAGATORS"),
)


def tracer_from_environment() -> Tracer | None:
    """Return a tracer, or None if tracing is not asked for, in which case no SDK is imported.

    If the SDK is missing or a variable is wrong, this logs a warning and returns None.
    """
    _normalize_variables()
    implied = "otlp" if any(map(os.environ.get, _ENDPOINTS)) else "none"
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", implied)
    if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED") == "true":
        return None
    if "otlp" not in exporter.split(","):
        _log.warning("not tracing: the only OTEL_TRACES_EXPORTER here is otlp")
        return None
    try:
        from tokenwire.server.telemetry.otel import OtelTracer

        return OtelTracer()
    except ImportError:
        _log.warning("not tracing: install the otel extra, as in `pip install '.[otel]'`")
        return None
    except Exception as error:  # The SDK's errors have no common base class.
        _log.warning("not tracing: an OTEL_ variable is wrong", extra={"cause": str(error)})
        return None


def _normalize_variables() -> None:
    """Remove the empty `OTEL_` variables, and put keywords in lower case without spaces.

    OpenTelemetry's specification says that an empty variable is an unset one, and that the case of
    a keyword does not matter. Its Python SDK follows that for some variables only.
    """
    for name, value in list(os.environ.items()):
        if not name.startswith("OTEL_"):
            continue
        if not value.strip():
            del os.environ[name]
        elif name.endswith(_KEYWORDS):
            os.environ[name] = "".join(value.lower().split())
