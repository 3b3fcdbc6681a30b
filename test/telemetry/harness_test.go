// Package telemetry_test follows violations from a real kernel, through the real sensor, to a real Collector.
package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/lintel/lintel/internal/backend"
	"github.com/lintel/lintel/internal/demo/scene"
	"github.com/lintel/lintel/telemetry"
)

// rig is one test's use of a guest: a fresh Collector, state directory and kernel state.
type rig struct {
	testing.TB
	scene     *scene.Scene
	collector *backend.Collector
	env       []string
	sensor    scene.Sensor
	log       lockedText
	peakKiB   int
}

func boot(t testing.TB, kernel string) *scene.Scene {
	s, err := scene.Boot(t.Context(), kernel)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func newRig(t testing.TB, s *scene.Scene) *rig {
	r := &rig{TB: t, scene: s}
	var err error
	r.collector, err = backend.NewCollector(t.TempDir(), []string{"local.yaml"})
	must(t, err)
	t.Cleanup(r.collector.Kill)
	must(t, r.collector.Start(t.Context()))
	r.env, err = s.ExportTo(r.collector)
	must(t, err)
	t.Cleanup(func() {
		ctx := context.Background()
		if r.sensor.Cmd != nil {
			_ = r.sensor.Stop() // The test may have stopped it.
		}
		if t.Failed() {
			t.Log(r.log.String())
		}
		_, err := s.Run(ctx, "[ ! -e /sys/fs/bpf/lintel ] || lintel unload; rm -rf /var/lib/lintel")
		must(t, err, s.WriteFile(ctx, scene.PolicyPath, scene.Policy))
	})
	return r
}

func (r *rig) start(env ...string) { r.startWith("exec lintel run", slices.Concat(r.env, env)...) }

func (r *rig) startWith(script string, env ...string) {
	r.Helper()
	var err error
	r.sensor, err = r.scene.StartSensorWith(context.Background(), &r.log, script, env...)
	must(r, err)
}

func (r *rig) stop() {
	r.Helper()
	r.notePeak()
	must(r, r.sensor.Stop())
}

func (r *rig) run(format string, args ...any) string {
	r.Helper()
	output, err := r.scene.Run(r.Context(), fmt.Sprintf(format, args...))
	must(r, err)
	return output
}

// notePeak keeps the most resident memory that any of the rig's sensors has had.
func (r *rig) notePeak() {
	r.Helper()
	kib, err := strconv.Atoi(strings.TrimSpace(r.run("awk '/VmHWM/ {print $2}' /proc/%d/status", r.sensor.PID)))
	must(r, err)
	r.peakKiB = max(r.peakKiB, kib)
}

func (r *rig) await(check func() error) {
	r.Helper()
	must(r, backend.Await(r.Context(), check))
}

func (r *rig) awaitReceived(check func(backend.Received) error) (received backend.Received) {
	r.Helper()
	r.await(func() (err error) {
		if received, err = r.collector.Received(); err != nil {
			return err
		}
		return check(received)
	})
	return received
}

func (r *rig) awaitBooks(check func(telemetry.Books) error) (books telemetry.Books) {
	r.Helper()
	r.await(func() error {
		status, err := r.scene.Status(r.Context())
		books = status.Books
		return errors.Join(err, check(books))
	})
	return books
}

// balance waits until the Collector's own output accounts for every one of the kernel's violations.
func (r *rig) balance(violations uint64) (telemetry.Books, backend.Received) {
	r.Helper()
	books := r.awaitBooks(func(b telemetry.Books) error {
		return errors.Join(equal("violations", b.Violations, violations), equal("queued", b.Queued, 0),
			equal("exported, suppressed and lost", b.Exported+total(b.Suppressed)+total(b.Lost), violations))
	})
	return books, r.awaitReceived(func(got backend.Received) error {
		return errors.Join(equal("delivered", got.Count(telemetry.EventViolation), books.Exported),
			equal("reported as lost", got.Count(telemetry.EventLoss), total(books.Lost)),
			equal("lintel.events.exported", uint64(got.Latest("lintel.events.exported").AsInt), books.Exported))
	})
}

func (r *rig) scrape() string {
	r.Helper()
	text, err := backend.Get(r.Context(), "http://"+r.scene.Listen+"/metrics")
	must(r, err)
	return text
}

func total(counts map[string]uint64) (sum uint64) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
