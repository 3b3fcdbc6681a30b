package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/lintel/lintel/agent"
	"github.com/lintel/lintel/internal/cli/standin"
	"github.com/lintel/lintel/internal/export/otlp"
	"github.com/lintel/lintel/internal/nonblock"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/sensor"
)

func newRun(env environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "run",
		Short: "Enforce a policy and export telemetry until stopped",
		Long: "Enforce a policy and export telemetry until stopped. Lintel's own log goes to stderr.\n" +
			"With no OTLP endpoint set, records go to stdout, one JSON object a line.\n" +
			"Each flag is also a key in the --config file and a LINTEL_* variable.",
		Example: "  lintel run --policy policy.yaml --audit\n" +
			"  OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 LINTEL_POLICY=/etc/lintel/policy.d lintel run",
		Args: cobra.NoArgs,
		RunE: env.withSettings(func(command *cobra.Command, s settings.Settings, _ []string) error {
			if err := bracketNodeIP(); err != nil {
				return err
			}
			keepMemorySmall()
			signal.Ignore(syscall.SIGPIPE)
			hangUps := make(chan os.Signal, 1)
			signal.Notify(hangUps, syscall.SIGHUP)
			ctx, stop := untilInterrupted(command)
			defer stop()
			log, closeLog := env.newLog(s)
			defer closeLog()

			standin.Relieve(ctx, s)
			// The last run's leaves once this one has claimed the kernel's state, even if the start then fails.
			endWaits := sync.OnceFunc(func() { go startEndWaits(s, log) })
			if _, hasHeld := sensor.PinnedHolds(string(s.PinDir)); hasHeld {
				endWaits()
			}
			running, err := agent.Start(context.WithoutCancel(ctx), agent.Options{
				Settings: settings.Seal(s), Version: currentVersion(), Stdout: env.stdout, Log: log,
				OnHealth: tellSystemd(), OnReload: spareMemory, OnRecompile: shrinkSoon,
				OnHold: endWaits,
			})
			if err != nil {
				return err
			}
			if err := standin.Install(s); err != nil {
				log.Warn("after a reboot, pods will run before the policy is in force", "nri_plugin_dir", s.NRIPluginDir, "error", err)
			}
			debug.FreeOSMemory()
			defer context.AfterFunc(ctx, running.Stop)()
			go func() {
				for range hangUps {
					_ = running.Reload() // The agent reports it.
				}
			}()
			return running.Wait()
		}),
	}
	settings.AddFlags(command.Flags())
	return command
}

func untilInterrupted(command *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
}

// newLog logs through a writer that a stderr with no reader cannot stall.
func (env environment) newLog(s settings.Settings) (log *slog.Logger, closeLog func()) {
	stderr := nonblock.New(env.stderr)
	log = slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: s.LogLevel}))
	otlp.RouteSDKErrors(log)
	return log, func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = stderr.Close(ctx) // there is nowhere left to report it
	}
}

// tellSystemd says READY once the policy is in force, and feeds the watchdog with each proof after that.
func tellSystemd() func(agent.Health, error) {
	notices := make(chan string, 16)
	go func() {
		for notice := range notices {
			_, _ = systemd.SdNotify(false, notice) // systemd reports a notice that does not come
		}
	}()
	onProof := systemd.SdNotifyReady
	return func(health agent.Health, _ error) {
		notice := map[agent.Health]string{agent.Enforcing: onProof, agent.Stopping: systemd.SdNotifyStopping}[health]
		if notice != "" && len(notices) < cap(notices) {
			notices <- notice
			onProof = systemd.SdNotifyWatchdog
		}
	}
}
