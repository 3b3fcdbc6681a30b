package otlp

import (
	"errors"
	"time"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// ErrRejected is how a given exporter says that it will never accept the data.
var ErrRejected = errors.New("rejected for good")

// given holds exporters that a program has made for itself.
type given struct {
	name    string
	logs    sdklog.Exporter
	metrics sdkmetric.Exporter
	spans   sdktrace.SpanExporter
}

// Given sends each signal to an exporter, or nowhere if that is nil.
func Given(name string, logs sdklog.Exporter, metrics sdkmetric.Exporter, spans sdktrace.SpanExporter, interval time.Duration) Config {
	exporters := &given{name, logs, metrics, spans}
	return Config{
		Logs:           Signal{Name: "logs", OTLP: logs != nil, given: exporters, limits: defaultLimits},
		Metrics:        Signal{Name: "metrics", OTLP: metrics != nil, given: exporters},
		Traces:         Signal{Name: "traces", OTLP: spans != nil, given: exporters, limits: defaultLimits, sampler: defaultSampler},
		MetricInterval: interval, MetricTimeout: defaultMetricTimeout, Resource: resource.Empty(),
	}
}

// IsGiven reports whether the signal goes to a program's own exporter.
func (s Signal) IsGiven() bool { return s.given != nil }

// GivenName is what the program calls that exporter.
func (s Signal) GivenName() string { return s.given.name }
