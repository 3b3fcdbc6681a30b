# Lintel and an OpenTelemetry Collector, set up by variables alone. The Collector prints each record to its log.
name: lintel

services:
  lintel:
    image: ${SENSOR_IMAGE:-ghcr.io/lintel/lintel:0.1.0}
    restart: unless-stopped
    environment:
      LINTEL_POLICY_INLINE: |
        version: 1
        rules:
          keys: {files: [/srv/keys], read: [/usr/bin/head]}
          web-secrets:
            container: {labels: {com.docker.compose.service: web}}
            files: [/run/secrets]
            read: [/usr/sbin/nginx]
      # Enforcement holds while this container is stopped or replaced. "lintel unload" ends it.
      LINTEL_PERSIST: "true"
      OTEL_EXPORTER_OTLP_ENDPOINT: http://127.0.0.1:4318
    pid: host
    network_mode: host
    read_only: true
    cap_drop: [ALL]
    cap_add: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, KILL]
    security_opt: [apparmor=unconfined, label=disable]
    volumes:
      - /:/host:ro,rslave
      - /sys/fs/bpf:/sys/fs/bpf
      - /var/lib/lintel:/var/lib/lintel
      - /run/lintel:/run/lintel

  collector:
    image: ${COLLECTOR_IMAGE:-otel/opentelemetry-collector-contrib:0.165.0}
    restart: unless-stopped
    command: [--config=env:COLLECTOR_CONFIG]
    environment:
      COLLECTOR_CONFIG: |
        receivers:
          otlp: {protocols: {http: {endpoint: 127.0.0.1:4318}}}
        exporters:
          # Only with rotation does the exporter write a record before it acknowledges it. This size is never reached.
          file: {path: /proc/self/fd/1, rotation: {max_megabytes: 1000000000}}
          prometheus: {endpoint: 127.0.0.1:8889}
        service:
          pipelines:
            logs: {receivers: [otlp], exporters: [file]}
            traces: {receivers: [otlp], exporters: [file]}
            metrics: {receivers: [otlp], exporters: [prometheus]}
    network_mode: host
