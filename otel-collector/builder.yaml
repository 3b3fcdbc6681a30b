# A manifest for the Collector's builder: the lintel receiver, what the configurations beside this file use, and a few more.
# Run the builder in the folder that holds a checkout named lintel. lintelreceiver/README.md has the steps.
dist:
  name: otelcol
  description: OpenTelemetry Collector with Lintel
  version: 0.165.0
  output_path: otelcol

receivers:
  - gomod: github.com/lintel/lintel/otel-collector/lintelreceiver v0.1.0
    path: lintel/otel-collector/lintelreceiver
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0

processors:
  - gomod: go.opentelemetry.io/collector/processor/batchprocessor v0.165.0
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor v0.165.0

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/fileexporter v0.165.1
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusexporter v0.165.1

extensions:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/bearertokenauthextension v0.165.1
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage v0.165.1

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.71.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/yamlprovider v1.71.0

replaces:
  - github.com/lintel/lintel => ../lintel # From output_path.
