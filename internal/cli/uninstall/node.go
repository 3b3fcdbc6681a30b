package uninstall

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/lintel/lintel/internal/cli/standin"
	"github.com/lintel/lintel/internal/cli/unload"
	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/telemetry"
)

// Node unloads, and then answers the sensor's probes and scrapes until ctx ends. A DaemonSet would restart a pod that exited.
func Node(ctx context.Context, s settings.Settings, delivery telemetry.Options) error {
	if err := standin.Remove(s); err != nil {
		delivery.Log.Warn("the plugin that the runtime starts at boot stays, with no policy to enforce", "error", err)
	}
	standin.Relieve(ctx, s)
	removed, err := unload.Run(s, unsigned, delivery)
	if err != nil {
		return err
	}
	if !removed {
		// Without persist, the sensor's last word was that it does not enforce, which pages unless this follows.
		if err := unload.Report(s, delivery); err != nil {
			delivery.Log.Warn("the unload could not be recorded", "error", err)
		}
	}
	delivery.Log.Info("enforcement is removed")

	page := fmt.Sprintf("%s 0\n%s 1\n", catalog.Enforcing.Prometheus(), catalog.Unloaded.Prometheus())
	server := &http.Server{Addr: string(s.Listen), ReadTimeout: 30 * time.Second}
	server.Handler = http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprint(reply, page)
	})
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("the listen setting: %w", err)
	}
	return nil
}

func unsigned(string) (string, error) { return "", errors.New(`sign a "lintel unload" on this node`) }
