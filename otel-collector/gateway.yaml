# A gateway for a fleet. Records and spans go to the OTLP/HTTP backend at BACKEND_ENDPOINT, and metrics wait for Prometheus.
#
# It holds nothing back, on purpose: the sensor is told what the backend said, and keeps each record in its journal until
# the backend has it. A queue would acknowledge a record first, and then drop it at a 401 or a 500. So would a batch processor.
#
# Its receivers take anyone's data in the clear. Unless the network is private, add mutual-tls.yaml.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN:-0.0.0.0:4317}
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN:-0.0.0.0:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  otlp_http:
    endpoint: ${env:BACKEND_ENDPOINT}
    headers:
      Authorization: ${env:BACKEND_AUTHORIZATION:-}
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}
  prometheus:
    endpoint: ${env:PROMETHEUS_LISTEN:-0.0.0.0:8889}
    enable_open_metrics: true # For exemplars.
    write_timeout: 5m # A scrape of a thousand nodes takes seconds. Prometheus has its own limit.
    metric_expiration: 3m # Three missed exports, after which a node counts as silent.

service:
  pipelines:
    logs: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_http]}
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_http]}
    metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [prometheus]}
