package telemetry

import (
	"fmt"
	"io"
	"path/filepath"

	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/lintel/lintel/internal/export/otlp"
	"github.com/lintel/lintel/internal/nonblock"
)

// startExports starts a worker for each signal that goes somewhere.
func (t *Telemetry) startExports(o Options, config otlp.Config) error {
	res, err := newResource(o, config.Resource)
	if err != nil {
		return err
	}
	if o.Exporters != nil && o.Exporters.OnResource != nil {
		o.Exporters.OnResource(res)
	}
	if t.scraper, err = newScraper(t.read, res, o.Exporters != nil); err != nil {
		return err
	}
	if t.spans, err = t.newSpans(o, config.Traces, res); err != nil {
		return fmt.Errorf("set up the export of traces: %w", err)
	}
	pusher, err := t.newPusher(o, config, res)
	if err != nil {
		return fmt.Errorf("set up the export of metrics: %w", err)
	}
	delivery := t.newDelivery(o, config.Logs, res)
	t.courier = startWorker(delivery.health, delivery.run)
	if t.spans != nil {
		t.tracer = startWorker(t.spans.health, t.spans.run)
	}
	if pusher != nil {
		t.metrics = startWorker(pusher.health, pusher.run)
	}
	return nil
}

func destination(s otlp.Signal) string {
	switch {
	case s.OTLP && s.IsGiven():
		return s.GivenName()
	case s.OTLP && s.Endpoint == nil:
		return "nowhere until its settings are mended"
	case s.OTLP:
		return fmt.Sprintf("%s (%s)", s.Endpoint, s.Protocol)
	case s.Console:
		return "stdout"
	}
	return "none"
}

// consoleOver returns stdout for what may be dropped when nobody reads it.
func (t *Telemetry) consoleOver(stdout io.Writer) io.Writer {
	if t.console == nil {
		t.console = nonblock.New(stdout)
	}
	return t.console
}

func (t *Telemetry) newDelivery(o Options, signal otlp.Signal, res *resource.Resource) *delivery {
	d := &delivery{queue: t.queue, signal: signal, spans: t.spans, health: t.watch(o.Log, "logs", destination(signal))}
	if !signal.OTLP {
		if signal.Console {
			d.stdout = o.Stdout
		}
		return d
	}
	exporter, err := signal.LogExporter()
	d.health.observeSetup(signal, err)
	d.useExporter(exporter, res, o.Version)
	if signal.Console {
		d.copyTo = t.consoleOver(o.Stdout)
	}
	return d
}

func (t *Telemetry) newSpans(o Options, signal otlp.Signal, res *resource.Resource) (_ *spans, err error) {
	var exporter, copyTo sdktrace.SpanExporter
	if signal.Console {
		if exporter, err = stdouttrace.New(stdouttrace.WithWriter(t.consoleOver(o.Stdout))); err != nil {
			return nil, err
		}
	}
	if !signal.OTLP && !signal.Console {
		return nil, nil
	}
	health := t.watch(o.Log, "traces", destination(signal))
	if signal.OTLP {
		copyTo = exporter
		exporter, err = signal.SpanExporter()
		health.observeSetup(signal, err)
	}
	return newSpans(signal, health, exporter, copyTo, res, o.Version), nil
}

func (t *Telemetry) newPusher(o Options, config otlp.Config, res *resource.Resource) (_ *pusher, err error) {
	signal := config.Metrics
	if !signal.OTLP && !signal.Console {
		return nil, nil
	}
	p := &pusher{
		read: t.read, changed: t.changed, config: config, health: newHealth(o.Log, "metrics", destination(signal)),
		wanted:   func() bool { return o.Stats != nil || t.startFailed.Load() },
		resource: res, scope: instrumentation.Scope{Name: scopeName, Version: o.Version},
	}
	if o.Stats != nil {
		t.healths = append(t.healths, p.health)
	}
	if signal.Console {
		if p.exporter, err = stdoutmetric.New(stdoutmetric.WithWriter(t.consoleOver(o.Stdout))); err != nil {
			return nil, err
		}
	}
	if signal.OTLP {
		p.copyTo = p.exporter
		p.exporter, err = signal.MetricExporter()
		p.health.observeSetup(signal, err)
	}
	path := ""
	if o.StateDir != "" {
		path = filepath.Join(o.StateDir, "journal", "deltas.json")
	}
	p.deltas = newDeltas(p.exporter, path, t.queue.health)
	return p, nil
}
