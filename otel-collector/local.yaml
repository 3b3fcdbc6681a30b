# One machine, nothing else needed: records and spans go to a file, and metrics wait for Prometheus.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN:-127.0.0.1:4317}
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN:-127.0.0.1:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 256

exporters:
  file:
    path: ${env:OUTPUT_FILE:-lintel.jsonl}
    # Only with rotation does the exporter write a record before it acknowledges it. It appends, and this size is never reached.
    rotation: {max_megabytes: 1000000000}
  prometheus:
    endpoint: ${env:PROMETHEUS_LISTEN:-127.0.0.1:8889}
    metric_expiration: 3m
    enable_open_metrics: true # For exemplars.

service:
  pipelines:
    logs: {receivers: [otlp], processors: [memory_limiter], exporters: [file]}
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [file]}
    metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [file, prometheus]}
