package status

import (
	"time"

	"github.com/lintel/lintel/sensor"
)

// Latency is a distribution of sampled decision times. Its quantiles are estimated as Prometheus does.
type Latency struct {
	Samples uint64        `json:"samples"`
	Mean    time.Duration `json:"mean_ns"`
	P50     time.Duration `json:"p50_ns"`
	P90     time.Duration `json:"p90_ns"`
	P99     time.Duration `json:"p99_ns"`
	Buckets []Bucket      `json:"buckets"`
}

// Bucket counts the samples above the bucket before, up to and including UpTo.
// The last bucket has no bound, and its UpTo is 0.
type Bucket struct {
	UpTo  time.Duration `json:"up_to_ns"`
	Count uint64        `json:"count"`
}

// LatencyOf sums up a histogram.
func LatencyOf(h sensor.Histogram) Latency {
	var l Latency
	for i, count := range h.Counts {
		bucket := Bucket{Count: count}
		if i < len(h.Bounds) {
			bucket.UpTo = h.Bounds[i]
		}
		l.Buckets, l.Samples = append(l.Buckets, bucket), l.Samples+count
	}
	if l.Samples > 0 {
		l.Mean = h.Sum / time.Duration(l.Samples)
		l.P50, l.P90, l.P99 = l.quantile(0.50), l.quantile(0.90), l.quantile(0.99)
	}
	return l
}

func (l Latency) quantile(q float64) time.Duration {
	rank := q * float64(l.Samples)
	var lower time.Duration
	for _, b := range l.Buckets[:len(l.Buckets)-1] {
		if rank <= float64(b.Count) {
			return lower + time.Duration(float64(b.UpTo-lower)*rank/float64(b.Count))
		}
		rank, lower = rank-float64(b.Count), b.UpTo
	}
	return lower
}
