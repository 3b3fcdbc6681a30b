// Package unload finds and removes what an earlier run left in the kernel, when no sensor is running.
//
// It is in layer 7, for commands alone. It may import internal/cli, telemetry and the layers beneath.
package unload

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lintel/lintel/internal/containers"
	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/export/otlp"
	"github.com/lintel/lintel/internal/lastrun"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/internal/signing"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

// flushTimeout bounds the delivery of the last records. What misses it stays in the journal.
const flushTimeout = 3 * time.Second

// Status tells what an earlier run has left in the kernel.
func Status(s settings.Settings, cause error) *control.Status {
	status := &control.Status{Problem: cause.Error()}
	if earlier, err := lastrun.Decode(sensor.Note(string(s.PinDir))); err == nil && earlier.Version != 0 {
		status.Policy.Digest, status.Locked = earlier.Digest, earlier.Lock != nil
		status.Containers.Held = containers.HeldWithNoSensor(string(s.PinDir))
		status.Problem += `; an earlier run has left its policy in the kernel: "lintel run" takes it over, and "lintel unload" removes it`
	}
	return status
}

// Run removes the enforcement that an earlier run left, and reports whether there was any.
// It records that, and the violations that no sensor has read. No sensor may be running.
func Run(s settings.Settings, sign signing.Signer, delivery telemetry.Options) (removed bool, err error) {
	pinDir := string(s.PinDir)
	earlier, err := lastrun.Decode(sensor.Note(pinDir))
	if err != nil {
		return false, err
	}
	if earlier.Version == 0 {
		// A start that was killed may have left pins that enforce nothing.
		if err := sensor.Unload(pinDir); err != nil {
			return false, err
		}
		return false, lastrun.Forget(string(s.StateDir))
	}
	if earlier.Lock != nil {
		if err := signing.Approve(earlier.Lock.Key, string(control.Unload), earlier.Digest, sign); err != nil {
			return false, err
		}
	}
	delivery.StateDir, delivery.HostRoot = string(s.StateDir), string(s.HostRoot)
	delivery.JournalSize = max(int64(s.JournalSize), earlier.JournalSize)
	err = unloadWithRecords(pinDir, earlier, delivery)
	if err != nil && !errors.Is(err, sensor.ErrRunning) {
		// The way back from a bad policy must not depend on anything else.
		delivery.Log.Warn("the unload, and any violations since the last run, could not be recorded", "error", err)
		err = sensor.Unload(pinDir)
	}
	if err != nil {
		return false, err
	}
	return true, lastrun.Forget(string(s.StateDir))
}

func unloadWithRecords(pinDir string, earlier lastrun.Note, delivery telemetry.Options) (err error) {
	s, err := sensor.Open(sensor.Options{CacheEntries: earlier.CacheEntries, PinDir: pinDir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	delivery.Stats = s.Stats
	// A shell seldom has the service's variables, and records that are meant for a backend must not end in a terminal.
	if exports := otlp.ReadConfig(); earlier.Exports && !exports.Logs.OTLP {
		delivery.Log.Warn("no OTLP endpoint is set here, so the last records wait for the next run", "state_dir", delivery.StateDir)
		delivery.Stdout, delivery.Log = NoBackend{}, slog.New(slog.DiscardHandler)
	}
	records, err := telemetry.New(delivery)
	if err != nil {
		return err
	}
	defer flush(records, delivery.Log)
	if err := s.Detach(); err != nil {
		return err
	}
	// The older records go first, since a backend may reject one that is much older than its newest.
	defer records.StoppedBy(control.Self(), string(control.Unload), false)
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return s.Read(ended, records.Record)
}

// Report records an unload for a node where Run found nothing to remove.
func Report(s settings.Settings, delivery telemetry.Options) error {
	delivery.StateDir, delivery.HostRoot, delivery.JournalSize = string(s.StateDir), string(s.HostRoot), int64(s.JournalSize)
	delivery.Stats = func() (sensor.Stats, error) { return sensor.Stats{}, nil }
	records, err := telemetry.New(delivery)
	if err != nil {
		return err
	}
	defer flush(records, delivery.Log)
	records.StoppedBy(control.Self(), string(control.Unload), false)
	return nil
}

func flush(records *telemetry.Telemetry, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := records.Close(ctx); err != nil {
		log.Warn("not everything was delivered", "error", err)
	}
}

// NoBackend in place of stdout leaves records in the journal.
type NoBackend struct{}

func (NoBackend) Write([]byte) (int, error) { return 0, errors.New("no OTLP endpoint is set") }
