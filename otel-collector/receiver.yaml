# A Collector that is the sensor too, and forwards to a gateway at GATEWAY_ENDPOINT (host:port). Build it from builder.yaml.
#
# It holds nothing back, on purpose: the sensor is told what the backend said, and keeps each record in its journal until
# the backend has it. A queue would acknowledge a record first, and then drop it at a 401 or a 500. So would a batch processor.
receivers:
  lintel:
    policy: /etc/lintel/policy.d
    persist: true # Enforcement goes on while the Collector restarts or reloads.
    collection_interval: 30s

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400

exporters:
  otlp_grpc:
    # With no endpoint the Collector would not start, and nothing would be enforced. With this one only the export fails.
    endpoint: ${env:GATEWAY_ENDPOINT:-unix:///GATEWAY_ENDPOINT/is/not/set}
    tls:
      insecure: ${env:GATEWAY_INSECURE:-false}
    timeout: 30s # The gateway answers only once its backend has.
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}

service:
  telemetry:
    metrics: {level: none} # They need port 8888, and the Collector does not start while that is in use.
  pipelines:
    logs: {receivers: [lintel], processors: [memory_limiter], exporters: [otlp_grpc]}
    traces: {receivers: [lintel], processors: [memory_limiter], exporters: [otlp_grpc]}
    metrics: {receivers: [lintel], processors: [memory_limiter], exporters: [otlp_grpc]}
