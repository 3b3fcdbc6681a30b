package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/lintel/lintel/internal/otlp"
)

// health follows one thing that can keep failing, and logs only when it starts and stops doing so.
type health struct {
	log *slog.Logger

	mu        sync.Mutex
	status    ExporterStatus
	busySince time.Time
	logged    time.Time
}

func newHealth(log *slog.Logger, signal, destination string) *health {
	return &health{log: log.With("signal", signal, "destination", destination),
		status: ExporterStatus{Signal: signal, Destination: destination, Healthy: true}}
}

func (h *health) observe(err error) {
	const remindEvery = time.Minute
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	h.busySince = time.Time{}
	if err == nil {
		if !h.status.Healthy && h.logged.After(h.status.LastSuccess) {
			h.log.Info("telemetry works again")
		}
		h.status.Healthy, h.status.Error, h.status.LastSuccess = true, "", now
		return
	}
	h.status.Healthy, h.status.Error = false, err.Error()
	h.status.Failures++
	if now.Sub(h.logged) > remindEvery {
		h.logged = now
		h.log.Warn("telemetry is failing", "error", err)
	}
}

// attempt exports once.
func (h *health) attempt(ctx context.Context, signal otlp.Signal, export func(context.Context) error) *otlp.Failure {
	h.mu.Lock()
	h.busySince = time.Now()
	h.mu.Unlock()
	failure := signal.Attempt(ctx, export)
	switch {
	case failure == nil || failure.Verdict == otlp.Partial && failure.Rejected == 0:
		h.observe(nil)
		return nil
	case !errors.Is(ctx.Err(), context.Canceled):
		h.observe(failure)
	}
	return failure
}

// stuck reports whether an export has been under way for so long that waiting for it is vain.
func (h *health) stuck() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.busySince.IsZero() && time.Since(h.busySince) > 2*time.Second
}

func (h *health) read() ExporterStatus {
	stuck := h.stuck()
	h.mu.Lock()
	defer h.mu.Unlock()
	status := h.status
	if status.Healthy && stuck {
		status.Healthy, status.Error = false, "no answer for "+time.Since(h.busySince).Round(time.Second).String()
	}
	return status
}

// retrier decides whether and when a failed export is tried again.
type retrier struct {
	delay  time.Duration
	doubts int
}

// givesUp reports whether the data will never be accepted. A backend that keeps answering with an
// internal error must not hold up everything behind that data for ever.
func (r *retrier) givesUp(failure *otlp.Failure) bool {
	const maxDoubts = 6
	if failure.Verdict == otlp.Doubtful {
		r.doubts++
		return r.doubts >= maxDoubts
	}
	return failure.Verdict != otlp.Unavailable
}

// wait sleeps before the next try, or until wake fires. The jitter keeps a fleet from returning in step.
func (r *retrier) wait(atLeast time.Duration, wake <-chan struct{}) {
	const first, longest, longestAsked = 250 * time.Millisecond, 5 * time.Second, 5 * time.Minute
	r.delay = min(max(2*r.delay, first), longest)
	sleep(max(r.delay/2+rand.N(r.delay), min(atLeast, longestAsked)), wake)
}

func sleep(duration time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(duration):
	case <-wake:
	}
}

// worker is a goroutine that is asked to finish what it can, and then abandoned.
type worker struct {
	finish chan struct{}
	done   chan struct{}
	cancel context.CancelFunc
	health *health
}

func startWorker(h *health, run func(ctx context.Context, finish <-chan struct{})) *worker {
	ctx, cancel := context.WithCancel(context.Background())
	w := &worker{finish: make(chan struct{}), done: make(chan struct{}), cancel: cancel, health: h}
	go func() {
		defer close(w.done)
		run(ctx, w.finish)
	}()
	return w
}

// stop returns early for a worker that is stuck, since a write to stdout cannot be interrupted.
func (w *worker) stop(ctx context.Context) {
	if w == nil {
		return
	}
	defer w.cancel()
	close(w.finish)
	if !w.health.stuck() {
		select {
		case <-w.done:
		case <-ctx.Done():
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
