package uninstall

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/internal/testutil/transcript"
	"github.com/lintel/lintel/telemetry"
)

// Without persist, the sensor has taken its policy along. test/cluster has the node on which it is still in force.
func TestANodeWithNothingLoadedStillReportsAnUnload(t *testing.T) {
	dir := t.TempDir()
	s, err := settings.Parse(map[string]string{"pin_dir": filepath.Join(dir, "pins"), "state_dir": dir, "listen": "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	var records, log transcript.Buffer
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- Node(ctx, s, telemetry.Options{Stdout: &records, Log: slog.New(slog.NewTextHandler(&log, nil))})
	}()
	for len(ended) == 0 && !strings.Contains(log.String(), "enforcement is removed") {
		time.Sleep(10 * time.Millisecond)
	}
	stop()
	if err := <-ended; err != nil || !strings.Contains(records.String(), `"lintel.cause":"unload"`) {
		t.Errorf("got %v, and the records:\n%s%s", err, &records, &log)
	}
}
