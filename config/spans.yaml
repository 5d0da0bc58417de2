# One OpenTelemetry span for each call. It needs the extra `otel`, and the standard variables say where spans go:
#   OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 tokenweir serve --config config/spans.yaml

telemetry:
  spans: true

identity:
  record_users: false   # keeps users out of spans, and of the log and the history too
