# A Prometheus that scrapes a Collector's metrics from Lintel, and alerts on them.
global:
  scrape_interval: 30s
  scrape_timeout: 30s
  evaluation_interval: 30s

rule_files: [alerts/lintel.rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: collector
    honor_labels: true # Keeps each sensor's own job and instance.
    static_configs:
      - targets: ["127.0.0.1:8889"]
