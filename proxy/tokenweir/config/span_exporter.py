"""Finds the exporter of spans that OpenTelemetry's standard variables choose."""

import os
from importlib.metadata import EntryPoint, entry_points


def span_exporter() -> EntryPoint | None:
    """Returns None where the variables turn spans off. Raises ValueError if the exporter is missing."""
    name = _variable("OTEL_TRACES_EXPORTER") or "otlp"
    if name == "none" or _variable("OTEL_SDK_DISABLED") == "true":
        return None
    if name == "otlp":
        protocol = _variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("OTEL_EXPORTER_OTLP_PROTOCOL")
        name = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    for installed in entry_points(group="opentelemetry_traces_exporter", name=name):
        return installed
    if name == "otlp_proto_grpc":
        raise ValueError(
            "the OTEL_* variables ask for gRPC; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf and use the "
            "collector's port 4318, or run pip install opentelemetry-exporter-otlp-proto-grpc"
        )
    raise ValueError(f"OTEL_TRACES_EXPORTER is {name!r}, which is not one installed exporter; set it to otlp")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
