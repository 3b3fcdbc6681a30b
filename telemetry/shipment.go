package telemetry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lintel/lintel/internal/export/journal"
	"github.com/lintel/lintel/internal/export/otlp"
	"github.com/lintel/lintel/internal/export/record"
)

// shipment is a batch on its way out. It remembers across tries which of its records are settled.
type shipment struct {
	batch   journal.Batch
	records []record.Record
	// fates holds why each record was not delivered, or "". Pending indexes those whose fate is open.
	fates   []string
	pending []int
	// refused is set while the backend refuses the pending records. Doubts counts the rounds in which it took others.
	refused bool
	doubts  int
	// ahead is how far past the pending records the last probe was stamped.
	ahead time.Duration
}

func (s *shipment) isUntouched() bool { return !s.refused && len(s.pending) == len(s.records) }

func (s *shipment) rejectPending() {
	for _, i := range s.pending {
		s.fates[i] = reasonRejected
	}
}

// ship gives every record a fate, or returns why the rest must be tried again.
//
// A refusal may be of the records, or of everything: a wrong route and a broken backend give the same answers.
// So a record is given up only when it was refused alone, between two probes that the backend accepted.
func (d *delivery) ship(ctx context.Context, s *shipment) *otlp.Failure {
	if len(s.pending) == 0 {
		return nil
	}
	if !s.refused {
		failure := d.send(ctx, s, s.pending)
		if failure == nil || failure.Verdict == otlp.Unavailable || failure.Verdict == otlp.TooLarge && s.isUntouched() && len(s.pending) > 1 {
			return failure
		}
		s.refused = true
		if failure.Final {
			s.rejectPending()
			return nil
		}
	}
	if failure := d.probe(ctx, s); failure != nil {
		s.doubts = 0
		return failure
	}
	worst := d.isolate(ctx, s, s.pending)
	if worst == nil || worst.Verdict == otlp.Unavailable {
		return worst
	}
	if failure := d.probe(ctx, s); failure != nil {
		s.doubts = 0
		return failure
	}
	if s.doubts++; worst.Verdict == otlp.Doubtful && s.doubts < maxDoubts {
		return worst
	}
	d.health.log.Warn("the backend rejects some records and accepts others", "records", len(s.pending), "error", worst)
	s.rejectPending()
	return nil
}

// isolate halves what is refused until only single records are. It returns the failure that is least sure to be theirs.
func (d *delivery) isolate(ctx context.Context, s *shipment, part []int) *otlp.Failure {
	failure := d.send(ctx, s, part)
	if failure == nil || failure.Verdict == otlp.Unavailable || len(part) == 1 {
		return failure
	}
	first := d.isolate(ctx, s, part[:len(part)/2])
	if first != nil && first.Verdict == otlp.Unavailable {
		return first
	}
	second := d.isolate(ctx, s, part[len(part)/2:])
	if second != nil && (second.Verdict == otlp.Unavailable || second.Verdict == otlp.Doubtful) {
		return second
	}
	return cmp.Or(first, second)
}

// send tries part of a shipment once, and settles it if the backend takes it.
func (d *delivery) send(ctx context.Context, s *shipment, part []int) *otlp.Failure {
	failure := d.health.attempt(ctx, d.signal, func(ctx context.Context) error {
		if d.exporter == nil {
			return writeLines(d.stdout, pick(s.batch.Entries, part))
		}
		return d.export(ctx, pick(s.records, part))
	})
	if failure != nil {
		if failure.Verdict != otlp.Partial {
			return failure
		}
		// OTLP forbids sending them again, and the backend gives only their number.
		// Taking the weightiest never understates the loss.
		weightiest := slices.SortedStableFunc(slices.Values(part), func(a, b int) int {
			return cmp.Compare(s.batch.Entries[b].Weight, s.batch.Entries[a].Weight)
		})
		for _, i := range weightiest[:min(failure.Rejected, len(part))] {
			s.fates[i] = reasonRejected
		}
	}
	for _, i := range part {
		if s.fates[i] == "" {
			d.newest = later(d.newest, s.records[i].Time)
		}
	}
	s.pending = slices.DeleteFunc(slices.Clone(s.pending), func(i int) bool {
		_, sent := slices.BinarySearch(part, i)
		return sent
	})
	return nil
}

func pick[T any](all []T, indexes []int) []T {
	picked := make([]T, len(indexes))
	for i, index := range indexes {
		picked[i] = all[index]
	}
	return picked
}
