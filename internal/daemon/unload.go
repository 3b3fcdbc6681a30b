package daemon

import (
	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/lock"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

// StatusWithNoSensor tells what an earlier run has left in the kernel.
func StatusWithNoSensor(s settings.Settings, cause error) *control.Status {
	status := &control.Status{Problem: cause.Error()}
	if earlier, err := readNote(s); err == nil && earlier.Version != 0 {
		status.Policy.Digest, status.Locked = earlier.Digest, earlier.Lock != nil
		status.Problem += `; an earlier run has left its policy in the kernel: "lintel run" takes it over, and "lintel unload" removes it`
	}
	return status
}

// Unload removes the enforcement that an earlier run left, with a record, and reports whether there was any.
// No sensor may be running.
func Unload(options Options, sign lock.Signer) (removed bool, err error) {
	earlier, err := readNote(options.Settings)
	if err != nil {
		return false, explainUnreadableNote(err)
	}
	if earlier.Lock != nil {
		if err := lock.Approve(earlier.Lock.Key, string(control.Unload), earlier.Digest, sign); err != nil {
			return false, err
		}
	}
	// Even with no policy in force, a start that was killed may have left pins.
	if err := sensor.Unload(string(options.Settings.PinDir)); err != nil || earlier.Version == 0 {
		return false, err
	}
	// The way back from a bad policy must not depend on telemetry.
	records, err := telemetry.New(options.telemetryOptions())
	if err != nil {
		options.Log.Warn("the unload could not be recorded", "error", err)
		return true, nil
	}
	records.Stopped(string(control.Unload), false)
	flush(records, options.Log)
	return true, nil
}
