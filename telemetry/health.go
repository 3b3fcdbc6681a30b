package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/lintel/lintel/internal/export/otlp"
	"github.com/lintel/lintel/internal/status"
)

// health follows one thing that can keep failing, and logs only when it starts and stops doing so.
type health struct {
	log *slog.Logger

	mu        sync.Mutex
	state     status.Exporter
	busySince time.Time
	logged    time.Time
}

func newHealth(log *slog.Logger, signal, destination string) *health {
	return &health{log: log.With("signal", signal, "destination", destination),
		state: status.Exporter{Signal: signal, Destination: destination, Healthy: true}}
}

func (h *health) observe(err error) {
	const remindEvery = time.Minute
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	h.busySince = time.Time{}
	if err == nil {
		if !h.state.Healthy && h.logged.After(h.state.LastSuccess) {
			h.log.Info("telemetry works again")
		}
		h.state.Healthy, h.state.Error, h.state.LastSuccess = true, "", now
		return
	}
	h.state.Healthy, h.state.Error = false, err.Error()
	h.state.Failures++
	if now.Sub(h.logged) > remindEvery {
		h.logged = now
		h.log.Warn("telemetry is failing", "error", err)
	}
}

// observeSetup shows an exporter that could not be made as failing, before it has anything to send.
func (h *health) observeSetup(signal otlp.Signal, err error) {
	if err != nil {
		h.observe(signal.Explain(err))
	}
}

// attempt exports once.
func (h *health) attempt(ctx context.Context, signal otlp.Signal, export func(context.Context) error) *otlp.Failure {
	failure := h.try(ctx, signal, export)
	h.conclude(ctx, failure)
	return failure
}

// try is attempt for one of several requests that are concluded together.
func (h *health) try(ctx context.Context, signal otlp.Signal, export func(context.Context) error) *otlp.Failure {
	failure := signal.Attempt(ctx, func(ctx context.Context) error {
		h.mu.Lock()
		h.busySince = time.Now()
		h.mu.Unlock()
		return export(ctx)
	})
	if failure != nil && failure.Verdict == otlp.Partial && failure.Rejected == 0 {
		return nil
	}
	return failure
}

func (h *health) conclude(ctx context.Context, failure *otlp.Failure) {
	switch {
	case failure == nil:
		h.observe(nil)
	case !errors.Is(ctx.Err(), context.Canceled):
		h.observe(failure)
	}
}

// stuck reports whether an export has been under way for so long that waiting for it is vain.
func (h *health) stuck() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.busySince.IsZero() && time.Since(h.busySince) > 2*time.Second
}

func (h *health) read() status.Exporter {
	stuck := h.stuck()
	h.mu.Lock()
	defer h.mu.Unlock()
	state := h.state
	if state.Healthy && stuck {
		state.Healthy, state.Error = false, "no answer for "+time.Since(h.busySince).Round(time.Second).String()
	}
	return state
}
