package telemetry

import (
	"cmp"
	"slices"
	"time"

	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// Status holds the figures of the metrics for a person to read. Totals count from Since.
type Status struct {
	Since     time.Time `json:"since"`
	Enforcing bool      `json:"enforcing"`
	Stale     bool      `json:"stale"`
	Hooks     []string  `json:"hooks"`
	// Tracked is the number of processes that have an identity, and OnTrust those that got it late.
	Tracked int `json:"tracked"`
	OnTrust int `json:"on_trust"`

	Cache CacheStatus `json:"cache"`
	Warm  Latency     `json:"warm"`
	Cold  Latency     `json:"cold"`
	// Errors counts what could not be decided, by reason.
	Errors map[string]uint64 `json:"errors"`

	// Violations lists the series that are above zero, largest first.
	Violations []ViolationStatus `json:"violations"`
	Books      Books             `json:"books"`

	Reloads       uint64 `json:"reloads"`
	FailedReloads uint64 `json:"failed_reloads"`
	// Exporters has an entry for each signal that is exported, and one for the journal.
	Exporters    []ExporterStatus `json:"exporters"`
	JournalUsage int64            `json:"journal_usage"`
	JournalLimit int64            `json:"journal_limit"`
}

// CacheStatus describes the inode cache. HitRatio is 0 before the first lookup.
type CacheStatus struct {
	Hits          uint64            `json:"hits"`
	Misses        uint64            `json:"misses"`
	HitRatio      float64           `json:"hit_ratio"`
	Fills         uint64            `json:"fills"`
	Evictions     uint64            `json:"evictions"`
	Invalidations map[string]uint64 `json:"invalidations"`
	Usage         int               `json:"usage"`
	Limit         int               `json:"limit"`
}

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

// ViolationStatus is the number of violations of one rule, by one operation, with one outcome.
type ViolationStatus struct {
	Rule      string           `json:"rule"`
	Operation policy.Operation `json:"operation"`
	Action    policy.Action    `json:"action"`
	Count     uint64           `json:"count"`
}

// Books says what became of each violation:
//
//	Violations + Earlier = Exported + Suppressed + Lost + Queued + InKernel
type Books struct {
	// Violations is the kernel's count.
	Violations uint64            `json:"violations"`
	Exported   uint64            `json:"exported"`
	Suppressed map[string]uint64 `json:"suppressed"`
	Lost       map[string]uint64 `json:"lost"`
	// Queued wait in the journal. Earlier is how many of those are from before the kernel's count began.
	Queued  uint64 `json:"queued"`
	Earlier uint64 `json:"earlier"`
	// InKernel is the remainder, which the sensor has not read yet. It is 0 at rest.
	InKernel uint64 `json:"in_kernel"`
	// OthersLost counts lost records that are outside this equation, such as access records.
	OthersLost map[string]uint64 `json:"others_lost"`
}

// ExporterStatus says how the latest attempt to send a signal went. It never holds a header's value.
type ExporterStatus struct {
	// Signal is logs, metrics, traces or journal.
	Signal      string    `json:"signal"`
	Destination string    `json:"destination"`
	Healthy     bool      `json:"healthy"`
	Error       string    `json:"error,omitempty"`
	Failures    uint64    `json:"failures"`
	LastSuccess time.Time `json:"last_success,omitzero"`
}

// Status reads the kernel's counters and the state of delivery.
func (t *Telemetry) Status() (Status, error) {
	r, err := t.read()
	if err != nil {
		return Status{}, err
	}
	kernel := cmp.Or(r.kernel, &sensor.Stats{})
	cache := kernel.Cache
	status := Status{
		Since: kernel.Since, Enforcing: r.enforcing, Stale: r.stale, Hooks: kernel.Hooks,
		Tracked: kernel.Tracked, OnTrust: kernel.OnTrust,
		Cache: CacheStatus{Fills: cache.Fills, Evictions: cache.Evictions, Invalidations: cache.Invalidations, Usage: cache.Usage, Limit: cache.Limit},
		Warm:  latencyOf(kernel.Warm), Cold: latencyOf(kernel.Cold), Errors: kernel.Errors,
		Violations: []ViolationStatus{}, Books: r.books(),
		Reloads: sum(r.reloads), FailedReloads: sum(r.reloads) - r.reloads[""],
		Exporters: r.exporters, JournalUsage: r.queue.usage, JournalLimit: r.queue.limit,
	}
	lookups := lookupsOf(cache)
	status.Cache.Hits, status.Cache.Misses = lookups.Hits, lookups.Misses
	status.Cache.HitRatio, _ = lookups.ratioSince(lookupCount{})
	for _, v := range kernel.Violations {
		if v.Count > 0 {
			status.Violations = append(status.Violations, ViolationStatus{v.Rule, v.Operation, v.Action, v.Count})
		}
	}
	slices.SortStableFunc(status.Violations, func(a, b ViolationStatus) int { return cmp.Compare(b.Count, a.Count) })
	return status, nil
}

func latencyOf(h sensor.Histogram) Latency {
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
