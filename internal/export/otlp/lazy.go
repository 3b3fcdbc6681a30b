package otlp

import (
	"context"
	"crypto/tls"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/lintel/lintel/internal/export/journal"
)

// Each of these three returns an exporter even with an error, which says why it fails for now.
// It is for one goroutine.

// LogExporter returns the exporter for records.
func (s Signal) LogExporter() (sdklog.Exporter, error) {
	if s.given != nil {
		return s.given.logs, nil
	}
	exporter := &lazyLogs{lazy[sdklog.Exporter]{signal: s, create: s.newLogExporter}}
	return exporter, exporter.open()
}

// MetricExporter returns the exporter for metrics.
func (s Signal) MetricExporter() (sdkmetric.Exporter, error) {
	if s.given != nil {
		return s.given.metrics, nil
	}
	exporter := &lazyMetrics{lazy[sdkmetric.Exporter]{signal: s, create: s.newMetricExporter}}
	return exporter, exporter.open()
}

// SpanExporter returns the exporter for traces.
func (s Signal) SpanExporter() (sdktrace.SpanExporter, error) {
	if s.given != nil {
		return s.given.spans, nil
	}
	exporter := &lazySpans{lazy[sdktrace.SpanExporter]{signal: s, create: s.newSpanExporter}}
	return exporter, exporter.open()
}

// lazy makes the SDK's exporter as soon as that works. Lintel starts early in the boot, perhaps before its certificates are there.
type lazy[E interface{ Shutdown(context.Context) error }] struct {
	signal   Signal
	create   func(*tls.Config) (E, error)
	files    journal.Gate
	exporter E
	opened   bool
}

func (l *lazy[E]) open() error {
	if l.opened || l.signal.mistake != nil {
		return l.signal.mistake
	}
	security, err := l.signal.tls.loadThrough(&l.files)
	if err != nil {
		return err
	}
	l.exporter, err = l.create(security)
	l.opened = err == nil
	return err
}

func (l *lazy[E]) Shutdown(ctx context.Context) error {
	if !l.opened {
		return nil
	}
	return l.exporter.Shutdown(ctx)
}

func (*lazy[E]) ForceFlush(context.Context) error { return nil }

type lazyLogs struct{ lazy[sdklog.Exporter] }

func (l *lazyLogs) Export(ctx context.Context, records []sdklog.Record) error {
	if err := l.open(); err != nil {
		return err
	}
	return l.exporter.Export(ctx, records)
}

type lazySpans struct{ lazy[sdktrace.SpanExporter] }

func (l *lazySpans) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := l.open(); err != nil {
		return err
	}
	return l.exporter.ExportSpans(ctx, spans)
}

type lazyMetrics struct{ lazy[sdkmetric.Exporter] }

func (l *lazyMetrics) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	if err := l.open(); err != nil {
		return err
	}
	return l.exporter.Export(ctx, metrics)
}

func (l *lazyMetrics) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	return l.signal.temporality(kind)
}

func (*lazyMetrics) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.DefaultAggregationSelector(kind)
}
