package nonblock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestUnreadOutputNeverBlocksAndEveryLineIsAccountedFor(t *testing.T) {
	const lines = 20000
	reader, pipe := io.Pipe()
	w := New(pipe)
	for i := range lines {
		_, _ = fmt.Fprintf(w, "line %90d\n", i)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := w.Close(ended); !errors.Is(err, context.Canceled) {
		t.Fatalf("Close on an unread pipe = %v, want the context's error", err)
	}

	go func() { pipe.CloseWithError(w.Close(t.Context())) }()
	output, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	written, dropped := 0, 0
	for line := range strings.Lines(string(output)) {
		var n int
		if _, err := fmt.Sscanf(line, "lintel: %d lines were dropped", &n); err == nil {
			dropped += n
		} else {
			written++
		}
	}
	if dropped == 0 || written+dropped != lines {
		t.Errorf("%d lines written and %d dropped, want some dropped and %d in all", written, dropped, lines)
	}
}
