# A Collector beside the sensor, which forwards to a gateway at GATEWAY_ENDPOINT (host:port).
#
# It holds nothing back, on purpose: the sensor is told what the backend said, and keeps each record in its journal until
# the backend has it. A queue would acknowledge a record first, and then drop it at a 401 or a 500. So would a batch processor.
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
    limit_mib: 200

exporters:
  otlp_grpc:
    endpoint: ${env:GATEWAY_ENDPOINT}
    tls:
      insecure: ${env:GATEWAY_INSECURE:-false}
    timeout: 30s # The gateway answers only once its backend has.
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}

service:
  pipelines:
    logs: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc]}
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc]}
    metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc]}
