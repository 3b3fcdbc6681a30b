package telemetry_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/export/record"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/internal/testutil/transcript"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

// The tests export only to servers of their own, whatever the developer's environment says.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

// node is the package's input, a sensor's counters and events, with the state that outlives a restart.
type node struct {
	*telemetry.Telemetry
	t           *testing.T
	options     telemetry.Options
	stdout, log transcript.Buffer

	mu     sync.Mutex
	stats  sensor.Stats
	serial int
}

func newNode(t *testing.T, env ...string) *node {
	setenv(t, env...)
	n := &node{t: t}
	n.resetKernel()
	n.options = telemetry.Options{
		Version: "1.2.3", StateDir: t.TempDir(), HostRoot: t.TempDir(), Stdout: &n.stdout, Log: slog.New(slog.NewTextHandler(&n.log, nil)),
		Stats: func() (sensor.Stats, error) {
			n.mu.Lock()
			defer n.mu.Unlock()
			stats := n.stats
			stats.Violations = slices.Clone(stats.Violations)
			return stats, nil
		},
	}
	return n
}

func setenv(t *testing.T, env ...string) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func (n *node) resetKernel() {
	bounds := []time.Duration{20, 40, 1000}
	n.change(func(s *sensor.Stats) {
		*s = sensor.Stats{
			Ledger: fmt.Sprint("ledger-", n.serial), Since: time.Now(), Hooks: []string{"file_open"},
			Cache: sensor.CacheStats{UnprotectedHits: 80, ProtectedHits: 10, UnprotectedMisses: 10, Invalidations: map[string]uint64{"move": 1}, Limit: 64},
			Warm:  sensor.Histogram{Bounds: bounds, Counts: []uint64{2, 8, 0, 0}, Sum: 280},
			Cold:  sensor.Histogram{Bounds: bounds, Counts: []uint64{0, 0, 3, 1}, Sum: 4000},

			Errors: map[string]uint64{"walk": 0}, Suppressed: map[string]uint64{"quiet": 0}, Lost: map[string]uint64{"ring_full": 0},
			Violations: []sensor.ViolationCount{{Rule: "keys", Operation: policy.Read, Action: policy.Deny}},
		}
	})
}

func (n *node) change(f func(*sensor.Stats)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f(&n.stats)
}

func (n *node) start() *node {
	n.t.Helper()
	started, err := telemetry.New(n.options)
	must(n.t, err)
	n.change(func(*sensor.Stats) { n.Telemetry = started })
	n.t.Cleanup(func() { closeWithin(n.t, started, time.Second) })
	return n
}

func (n *node) stop() { closeWithin(n.t, n.Telemetry, backend.Patience) }

func closeWithin(t *testing.T, running *telemetry.Telemetry, limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	must(t, running.Close(ctx))
}

// violations counts new violations in the kernel and returns their events.
func (n *node) violations(count int, edit func(i int, e *sensor.Event)) (events []sensor.Event) {
	n.change(func(s *sensor.Stats) {
		for i := range count {
			n.serial++
			e := sensor.Event{
				Kind: sensor.Violation, ID: fmt.Sprint("event-", n.serial), Time: time.Now(), Count: 1,
				Rule: "keys", Action: policy.Deny, Operation: policy.Read, Path: fmt.Sprint("/srv/keys/", n.serial),
				Process: sensor.Process{PID: 42, ParentPID: 1, Executable: "/usr/bin/cat", ParentExecutable: "/usr/bin/bash"},
			}
			if edit != nil {
				edit(i, &e)
			}
			if e.Kind == sensor.Violation {
				s.Violations[0].Count += e.Count
			}
			events = append(events, e)
		}
	})
	return events
}

func (n *node) violate(count int, edit func(i int, e *sensor.Event)) []sensor.Event {
	n.t.Helper()
	events := n.violations(count, edit)
	must(n.t, n.Record(events))
	return events
}

// leastJournal is the smallest size that New accepts.
const leastJournal = 64 << 10

func (n *node) status() (figures status.Figures) {
	n.t.Helper()
	text, err := n.Status()
	must(n.t, err, json.Unmarshal(text, &figures))
	return figures
}

// settled waits until nothing is queued, and checks that the books balance.
func (n *node) settled() status.Books {
	n.t.Helper()
	await(n.t, func() error { return equal("queued", n.status().Books.Queued, 0) })
	b := n.status().Books
	if accounted := b.Exported + status.Total(b.Suppressed) + status.Total(b.Lost); accounted != b.Violations {
		n.t.Fatalf("the books account for %d of %d violations: %+v", accounted, b.Violations, b)
	}
	return b
}

func (n *node) exporter(signal string) status.Exporter {
	n.t.Helper()
	for _, exporter := range n.status().Exporters {
		if exporter.Signal == signal {
			return exporter
		}
	}
	return status.Exporter{Healthy: true}
}

func (n *node) awaitFailure(signal string) (failing status.Exporter) {
	n.t.Helper()
	await(n.t, func() error {
		failing = n.exporter(signal)
		return equal("the export of "+signal+" is healthy", failing.Healthy, false)
	})
	return failing
}

func (n *node) scrape() string {
	n.t.Helper()
	response := httptest.NewRecorder()
	n.MetricsHandler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	must(n.t, equal("the status of /metrics", response.Code, http.StatusOK))
	return response.Body.String()
}

func (n *node) printed(event string) (records []record.Record) {
	n.t.Helper()
	for line := range strings.Lines(n.stdout.String()) {
		var r record.Record
		must(n.t, json.Unmarshal([]byte(line), &r))
		if r.Event == event {
			records = append(records, r)
		}
	}
	return records
}

type collector struct {
	*backend.Collector
	t *testing.T
}

// newCollector prepares a real Collector. With no configs it has local.yaml.
func newCollector(t *testing.T, configs []string, env ...string) collector {
	t.Helper()
	if configs == nil {
		configs = []string{"local.yaml"}
	}
	c, err := backend.NewCollector(t.TempDir(), configs, env...)
	must(t, err)
	t.Cleanup(c.Kill)
	return collector{c, t}
}

func (c collector) start() collector {
	c.t.Helper()
	must(c.t, c.Start(c.t.Context()))
	return c
}

var protocols = []string{"grpc", "http/protobuf"}

func (c collector) address(protocol string) backend.Address {
	if protocol == "grpc" {
		return c.GRPC
	}
	return c.HTTP
}

func (c collector) env(protocol string, more ...string) []string {
	return append([]string{"OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_EXPORTER_OTLP_ENDPOINT=" + c.address(protocol).URL()}, more...)
}

func (c collector) await(check func(backend.Received) error) (received backend.Received) {
	c.t.Helper()
	await(c.t, func() (err error) {
		if received, err = c.Received(); err != nil {
			return err
		}
		return check(received)
	})
	return received
}

func (c collector) awaitViolations(want uint64) backend.Received {
	c.t.Helper()
	return c.await(func(r backend.Received) error {
		return equal("violations received", r.Count(catalog.EventViolation), want)
	})
}

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range protocols {
		t.Run(strings.TrimSuffix(protocol, "/protobuf"), func(t *testing.T) { test(t, protocol) })
	}
}

func await(t *testing.T, check func() error) {
	t.Helper()
	must(t, backend.Await(t.Context(), check))
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func contains(what, text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("%s: %q is not in %q", what, part, text)
	}
	return nil
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Error(err)
		}
	}
	if t.Failed() {
		t.FailNow()
	}
}
