package telemetry

import (
	"context"
	"time"
)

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

func sleep(duration time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(duration):
	case <-wake:
	}
}

// signal wakes whoever waits on c, which has room for one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
