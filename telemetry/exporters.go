package telemetry

import (
	"cmp"
	"context"
	"net/url"
	"time"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/lintel/lintel/internal/export/otlp"
)

// Exporters says where the signals go, in place of the OTEL_* variables. One that is nil turns its signal off.
// Data that an exporter returns an error for is kept and tried again, unless the error wraps ErrRejected.
type Exporters struct {
	Logs    sdklog.Exporter
	Metrics sdkmetric.Exporter
	Spans   sdktrace.SpanExporter
	// MetricInterval is the time between exports of metrics. 0 means a minute.
	MetricInterval time.Duration
	// Name is the destination that the log and Status show.
	Name string
	// OnResource, if not nil, is given the node's resource before any export. The SDK adds
	// OTEL_RESOURCE_ATTRIBUTES to the one that records and spans carry, and this one is free of it.
	OnResource func(*resource.Resource)
}

// ErrRejected marks an exporter's error that trying again will not mend. The data is counted as lost.
// If the error also holds a gRPC status, that is judged as a backend's answer, so a wrong token loses nothing.
var ErrRejected = otlp.ErrRejected

func (e *Exporters) config(reachable func(context.Context, *url.URL) error) otlp.Config {
	if e != nil {
		return otlp.Given(cmp.Or(e.Name, "the program's own exporter"), e.Logs, e.Metrics, e.Spans, cmp.Or(e.MetricInterval, time.Minute))
	}
	config := otlp.ReadConfig()
	config.Logs.Reachable, config.Metrics.Reachable, config.Traces.Reachable = reachable, reachable, reachable
	return config
}
