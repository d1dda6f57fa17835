"""Whether the standard `OTEL_*` variables ask for traces. If not, no SDK is even imported."""

import logging
import os

from tokenwire.server.telemetry.traces import Tracer

_log = logging.getLogger(__name__)

_ENDPOINTS = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"


def tracer_from_environment() -> Tracer | None:
    implied = "otlp" if any(map(os.environ.get, _ENDPOINTS)) else "none"
    exporter = os.environ.get("OTEL_TRACES_EXPORTER") or implied
    if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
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
    except Exception as error:  # the SDK's have no common base
        _log.warning("not tracing: an OTEL_ variable is wrong", extra={"cause": str(error)})
        return None
