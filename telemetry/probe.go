package telemetry

import (
	"context"
	"time"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/export/otlp"
	"github.com/lintel/lintel/internal/export/record"
)

// probeStep is half of the hour by which Loki lets a record lag behind its newest.
const probeStep = 30 * time.Minute

// probe asks whether the backend takes any record at all.
//
// Some backends reject a record that is much older than their newest, so a probe that was stamped now would spoil
// all that waits. It has the time of the oldest pending record, unless the backend has accepted a later one.
// If that is rejected, its age may be why. A second probe then goes a step further in each round, and no further
// than it must, which spares the records behind those that are too old.
func (d *delivery) probe(ctx context.Context, s *shipment) *otlp.Failure {
	now := time.Now()
	oldest := now
	for _, i := range s.pending {
		oldest = earlier(oldest, s.records[i].Time)
	}
	stamp := earlier(later(oldest, d.newest), now)
	failure := d.sendProbe(ctx, stamp)
	age := now.Sub(stamp)
	if failure == nil || failure.Verdict != otlp.Rejected && failure.Verdict != otlp.Partial || age < time.Minute {
		return failure
	}
	if s.ahead >= age {
		s.ahead = 0
	}
	s.ahead += probeStep
	return d.sendProbe(ctx, earlier(stamp.Add(s.ahead), now))
}

func (d *delivery) sendProbe(ctx context.Context, stamp time.Time) *otlp.Failure {
	r := ownRecord(catalog.EventProbe, record.Info, "The backend refused a record, and this one tests whether it takes any")
	r.Time = stamp
	failure := d.health.attempt(ctx, d.signal, func(ctx context.Context) error { return d.export(ctx, []record.Record{r}) })
	if failure == nil {
		d.newest = later(d.newest, stamp)
	}
	return failure
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
