package main

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/lintel/lintel/agent"
	"github.com/lintel/lintel/internal/cli/standin"
	"github.com/lintel/lintel/internal/cli/unload"
	"github.com/lintel/lintel/internal/settings"
)

// runStandIn has neither stdout nor stderr. What it does is in the journal, for the next sensor to deliver.
func runStandIn() (status int) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	err := standin.Run(ctx, func(s settings.Settings) (wait func() error, err error) {
		running, err := agent.Start(ctx, agent.Options{Settings: settings.Seal(s), Version: currentVersion(), Stdout: unload.NoBackend{}})
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, running.Stop)
		return running.Wait, nil
	})
	if err != nil {
		return exitFailure
	}
	return 0
}
