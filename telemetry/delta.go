package telemetry

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/lintel/lintel/internal/export/journal"
)

const deltaFormat = 1

// deltas turns cumulative metrics into deltas for an exporter that asks for them. A delta runs from the
// last export that was delivered, also by an earlier process, so an outage or a restart skips no count.
type deltas struct {
	counters, histograms bool
	path                 string // Empty if nothing is stored.
	health               *health
	disk                 journal.Gate
	sent                 sentTotals
}

type sentTotals struct {
	Version int `json:"version"`
	// Series holds only the series that are above zero. Times holds when each metric was last sent.
	Series map[string]sentTotal `json:"series"`
	Times  map[string]time.Time `json:"times"`
}

type sentTotal struct {
	// Since is when the counter began. If that has changed, so has the counter.
	Since  int64    `json:"since"`
	Counts []uint64 `json:"counts"`
	Sum    float64  `json:"sum,omitempty"`
}

func newDeltas(exporter sdkmetric.Exporter, path string, health *health) *deltas {
	d := &deltas{
		counters:   exporter.Temporality(sdkmetric.InstrumentKindObservableCounter) == metricdata.DeltaTemporality,
		histograms: exporter.Temporality(sdkmetric.InstrumentKindHistogram) == metricdata.DeltaTemporality,
		health:     health,
	}
	if d.counters || d.histograms {
		d.path = path
	}
	// Without the file, the first delta runs from when each counter began, and says so.
	var data []byte
	err := d.disk.Do(func() (err error) {
		data, err = os.ReadFile(d.path)
		return err
	}, nil)
	if err != nil || json.Unmarshal(data, &d.sent) != nil || d.sent.Version != deltaFormat {
		d.sent = sentTotals{}
	}
	d.sent = sentTotals{deltaFormat, copyMap(d.sent.Series), copyMap(d.sent.Times)}
	return d
}

// convert changes metrics in place. Call the result once they are delivered.
func (d *deltas) convert(metrics []metricdata.Metrics) (delivered func()) {
	next := sentTotals{Series: map[string]sentTotal{}, Times: map[string]time.Time{}}
	for i, m := range metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			metrics[i].Data = convertSum(d, m.Name, data, 1, next)
		case metricdata.Sum[float64]: // These are seconds.
			metrics[i].Data = convertSum(d, m.Name, data, float64(time.Second), next)
		case metricdata.Histogram[float64]:
			if !d.histograms {
				continue
			}
			data.Temporality = metricdata.DeltaTemporality
			span := d.spanOf(m.Name, data.DataPoints[0].Time, next)
			for j := range data.DataPoints {
				point := &data.DataPoints[j]
				point.StartTime, point.Sum = span.subtract(point.Attributes, point.StartTime, point.BucketCounts, point.Sum)
				point.Count = 0
				for _, count := range point.BucketCounts {
					point.Count += count
				}
			}
			metrics[i].Data = data
		}
	}
	return func() {
		maps.Copy(d.sent.Series, next.Series)
		maps.Copy(d.sent.Times, next.Times)
	}
}

// convertSum multiplies each value by scale, to count in whole numbers.
func convertSum[N int64 | float64](d *deltas, name string, data metricdata.Sum[N], scale N, next sentTotals) metricdata.Sum[N] {
	if !d.counters || !data.IsMonotonic {
		return data
	}
	data.Temporality = metricdata.DeltaTemporality
	span := d.spanOf(name, data.DataPoints[0].Time, next)
	for i := range data.DataPoints {
		point := &data.DataPoints[i]
		counts := []uint64{uint64(point.Value * scale)}
		point.StartTime, _ = span.subtract(point.Attributes, point.StartTime, counts, 0)
		if point.Value = N(counts[0]) / scale; point.Value == 0 {
			point.Exemplars = nil
		}
	}
	return data
}

// deltaSpan is one metric, or one page of it, on its way from sent to next.
type deltaSpan struct {
	metric     string
	from       time.Time
	sent, next sentTotals
}

// spanOf notes in next that the metric is sent up to now.
func (d *deltas) spanOf(metric string, now time.Time, next sentTotals) deltaSpan {
	from := d.sent.Times[metric]
	if !from.Before(now) { // An earlier page of this reading has moved the metric's time on.
		from = d.sent.Times[metric+" before"]
	}
	next.Times[metric], next.Times[metric+" before"] = now, from
	return deltaSpan{metric, from, d.sent, next}
}

// subtract takes what was sent from counts, in place, and returns the delta's start and sum.
func (s deltaSpan) subtract(attributes attribute.Set, since time.Time, counts []uint64, sum float64) (time.Time, float64) {
	start := since
	if s.from.After(since) {
		start = s.from
	}
	if slices.Max(counts) == 0 {
		return start, 0
	}
	key := s.metric + " " + attributes.Encoded(attribute.DefaultEncoder())
	before := s.sent.Series[key]
	s.next.Series[key] = sentTotal{since.UnixNano(), slices.Clone(counts), sum}
	if before.Since != since.UnixNano() || len(before.Counts) != len(counts) {
		return start, sum
	}
	for i := range counts {
		counts[i] = rise(before.Counts[i], counts[i])
	}
	return start, max(sum-before.Sum, 0)
}

func (d *deltas) save() {
	if d.path == "" {
		return
	}
	data, err := json.Marshal(d.sent)
	if err == nil {
		err = d.disk.Do(func() error {
			if err := os.WriteFile(d.path+".new", data, 0o600); err != nil {
				return err
			}
			return os.Rename(d.path+".new", d.path)
		}, nil)
	}
	if err != nil {
		d.health.observe(err)
	}
}
