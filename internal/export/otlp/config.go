// Package otlp makes OpenTelemetry exporters from the standard OTEL_* variables, or from the file that
// OTEL_CONFIG_FILE names, and explains their errors.
//
// No mistake in those is an error here, since none may keep a host from being protected. The SDK would fall back
// on a default, but evidence must not go to a place that nobody chose: so a signal whose destination, credentials
// or resource are wrong gets an exporter that only fails. Any other mistake, and a setting with no effect, is a warning.
//
// It is in layer 5, and may import that layer, sensor and the layers beneath.
package otlp

import (
	"context"
	"net/url"
	"slices"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The protocols.
const (
	GRPC = "grpc"
	HTTP = "http/protobuf"
)

const defaultMetricTimeout = 30 * time.Second

// Config says where each signal goes.
type Config struct {
	Logs, Metrics, Traces Signal
	// MetricInterval is the time between exports of metrics, and MetricTimeout the limit on one.
	MetricInterval, MetricTimeout time.Duration
	// ExemplarFilter is always_on, always_off, trace_based or empty.
	ExemplarFilter string
	// Resource holds the attributes that the user has set.
	Resource *resource.Resource
	// Warnings names the settings that have no effect.
	Warnings []string
}

// Signal says where one signal goes. It may go to both places, or to neither.
type Signal struct {
	Name    string
	OTLP    bool
	Console bool
	// Prometheus says that metrics are meant to be scraped.
	Prometheus bool

	Protocol string
	// Endpoint is nil if the signal is not sent over OTLP, or its settings are wrong.
	Endpoint *url.URL
	// Reachable, if not nil, must agree before each export to Endpoint.
	Reachable func(context.Context, *url.URL) error

	// mistake says what is wrong with the settings.
	mistake     error
	timeout     time.Duration
	gzip        bool
	headers     map[string]string
	tls         tlsFiles
	secrets     []string
	temporality sdkmetric.TemporalitySelector
	limits      attributeLimits
	sampler     sdktrace.Sampler
	given       *given
}

// ReadConfig reads the variables, or the file that they name. No mistake or warning shows a header's value.
func ReadConfig() Config {
	env := readEnvironment()
	disabled := env.choice("OTEL_SDK_DISABLED", "true", "false") == "true"
	config := Config{
		Resource:       env.resource(),
		MetricInterval: env.milliseconds("OTEL_METRIC_EXPORT_INTERVAL", time.Minute),
		MetricTimeout:  env.timeout("OTEL_METRIC_EXPORT_TIMEOUT", defaultMetricTimeout),
		ExemplarFilter: env.keyword("OTEL_METRICS_EXEMPLAR_FILTER"),
	}
	// The mistakes so far bear on every signal.
	shared := env.mistakes
	config.Logs = env.signal("logs", disabled, shared)
	config.Metrics = env.signal("metrics", disabled, shared)
	config.Traces = env.signal("traces", disabled, shared)
	config.Logs.limits = env.limits("LOGRECORD")
	config.Traces.limits, config.Traces.sampler = env.limits("SPAN"), env.sampler()

	exports := config.Logs.OTLP || config.Metrics.OTLP || config.Traces.OTLP
	env.warnOfIdle(exports)
	if config.Warnings = env.warnings; !exports {
		config.Warnings = slices.Concat(shared, config.Warnings)
	}
	return config
}

// Endpoints lists where the signals are sent.
func (c Config) Endpoints() (endpoints []*url.URL) {
	for _, s := range []Signal{c.Logs, c.Metrics, c.Traces} {
		if s.Endpoint != nil {
			endpoints = append(endpoints, s.Endpoint)
		}
	}
	return endpoints
}
