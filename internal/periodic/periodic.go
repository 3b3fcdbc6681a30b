// Package periodic repeats background work.
package periodic

import (
	"context"
	"time"
)

// Every calls do, with a pause before each call, until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			do()
		}
	}
}
