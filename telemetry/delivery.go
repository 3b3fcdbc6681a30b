package telemetry

import (
	"context"
	"io"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/export/journal"
	"github.com/lintel/lintel/internal/export/otlp"
	"github.com/lintel/lintel/internal/export/record"
)

const (
	maxBatchRecords = 512
	// maxBatchBytes is far below gRPC's 4 MiB, since a batch is in memory in three forms at once.
	maxBatchBytes = 128 << 10
	// maxStdoutRecords bounds what is printed twice after a stop in mid-batch.
	maxStdoutRecords = 16
	linger           = 50 * time.Millisecond
)

// delivery moves records from the queue to their destination. A batch leaves the journal only once
// its fate is known. The SDK's batch processor is no use here: it drops records in silence.
type delivery struct {
	queue  *queue
	signal otlp.Signal
	health *health
	spans  *spans

	// With neither an exporter nor stdout, records are discarded.
	exporter sdklog.Exporter
	stdout   io.Writer
	// copyTo also gets what the exporter has delivered.
	copyTo io.Writer

	// newest is the latest time among the records that the backend has accepted.
	newest time.Time

	logger  log.Logger
	emitted recordCollector
}

func (d *delivery) useExporter(exporter sdklog.Exporter, res *resource.Resource, version string) {
	d.exporter = exporter
	provider := sdklog.NewLoggerProvider(append(d.signal.LoggerOptions(), sdklog.WithResource(res), sdklog.WithProcessor(&d.emitted))...)
	d.logger = provider.Logger(scopeName, log.WithInstrumentationVersion(version))
}

func (d *delivery) run(ctx context.Context, finish <-chan struct{}) {
	largest := maxBatchRecords
	if d.exporter != nil {
		defer func() { _ = d.exporter.Shutdown(ctx) }() // It holds nothing to flush.
	} else if d.stdout != nil {
		largest = maxStdoutRecords
	}
	var retry retrier
	var current *shipment
	for size := largest; ctx.Err() == nil; {
		finishing := isClosed(finish)
		var failure *otlp.Failure
		if current == nil {
			current, failure = d.next(size)
		}
		if current != nil {
			failure = d.ship(ctx, current)
		}
		switch {
		case failure != nil && failure.Verdict == otlp.TooLarge && current.isUntouched() && len(current.records) > 1:
			current, size = nil, len(current.records)/2
		case current != nil && failure == nil:
			d.settle(ctx, current)
			current, retry, size = nil, retrier{}, min(size+1, largest)
		case finishing:
			return
		case failure != nil:
			retry.wait(failure.RetryAfter, finish)
		default:
			select {
			case <-d.queue.arrived:
				sleep(linger, finish)
			case <-finish:
			}
		}
	}
}

// next returns nil if nothing waits.
func (d *delivery) next(size int) (*shipment, *otlp.Failure) {
	batch, found, err := d.queue.peek(size, maxBatchBytes)
	if err != nil {
		d.queue.health.observe(err)
		return nil, &otlp.Failure{Verdict: otlp.Unavailable}
	} else if !found {
		return nil, nil
	}
	s := &shipment{batch: batch, fates: make([]string, len(batch.Entries)), records: make([]record.Record, len(batch.Entries))}
	for i, entry := range batch.Entries {
		switch {
		case (d.exporter != nil || d.spans != nil) && s.records[i].UnmarshalJSON(entry.Data) != nil:
			s.records[i], s.fates[i] = record.Record{}, reasonDamaged
		case d.exporter == nil && d.stdout == nil:
			s.fates[i] = reasonExportOff
		default:
			s.pending = append(s.pending, i)
		}
	}
	return s, nil
}

func (d *delivery) settle(ctx context.Context, s *shipment) {
	_ = writeLines(d.copyTo, s.batch.Entries) // That writer reports its own drops.
	for _, r := range s.records {
		d.spans.addViolation(ctx, r)
	}
	d.queue.settle(s.batch, s.fates)
}

// writeLines writes each line by itself, which a pipe keeps whole.
func writeLines(out io.Writer, entries []journal.Entry) error {
	if out == nil {
		return nil
	}
	for _, entry := range entries {
		if _, err := out.Write(append(entry.Data, '\n')); err != nil {
			return err
		}
	}
	return nil
}

var severities = map[string]log.Severity{record.Info: log.SeverityInfo, record.Warn: log.SeverityWarn, record.Error: log.SeverityError}

func (d *delivery) export(ctx context.Context, records []record.Record) error {
	d.emitted.records = make([]sdklog.Record, 0, len(records))
	defer func() { d.emitted.records = nil }()
	for _, r := range records {
		var out log.Record
		out.SetTimestamp(r.Time)
		out.SetObservedTimestamp(r.Time) // Or each try would give it another.
		out.SetEventName(r.Event)
		out.SetSeverity(severities[r.Severity])
		out.SetSeverityText(r.Severity)
		out.SetBody(attribute.StringValue(r.Body))
		out.AddAttributes(r.Attributes...)
		out.AddAttributes(catalog.EventName.String(r.Event))
		d.logger.Emit(trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(r.Span)), out)
	}
	return d.exporter.Export(ctx, d.emitted.records)
}

// recordCollector is a log processor that keeps what the SDK has made, for one export.
type recordCollector struct{ records []sdklog.Record }

func (c *recordCollector) OnEmit(_ context.Context, r *sdklog.Record) error {
	c.records = append(c.records, r.Clone())
	return nil
}

func (*recordCollector) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }
func (*recordCollector) ForceFlush(context.Context) error                       { return nil }
func (*recordCollector) Shutdown(context.Context) error                         { return nil }
