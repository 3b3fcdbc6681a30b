# A Collector beside the sensor, which forwards to a gateway at GATEWAY_ENDPOINT (host:port).
#
# There is no batch processor on purpose. It would acknowledge a record while holding it only in
# memory, and the sensor would then drop its own copy.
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

extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-/var/lib/otelcol/queue}
    create_directory: true

exporters:
  otlp_grpc:
    endpoint: ${env:GATEWAY_ENDPOINT}
    tls:
      insecure: ${env:GATEWAY_INSECURE:-false}
    retry_on_failure:
      max_elapsed_time: 0s # Never give up. A full queue pushes back on the sensor, which keeps its records.
    sending_queue:
      storage: file_storage
      num_consumers: 1 # Keeps each counter's samples in order.
      queue_size: 5000

service:
  extensions: [file_storage]
  pipelines:
    logs: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc]}
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc]}
    metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc]}
