// Package machine drives a guest from a test that runs on the host, beside a Collector or across a reboot.
//
// It may import any package, and the product may import it only in tests.
package machine

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/rig"
)

// Log is where tests put the sensor's own log, unless systemd has it.
const Log = "/tmp/log"

const startTimeout = 8 * time.Minute

// Machine is a guest whose failures are the test's.
type Machine struct {
	*guest.Guest
	t *testing.T
}

// Start boots a guest, which lasts until the end of the test.
func Start(t *testing.T, options guest.Options) *Machine {
	t.Helper()
	g, err := guest.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return Use(t, g)
}

// Use lends a test a guest that outlasts it.
func Use(t *testing.T, g *guest.Guest) *Machine { return &Machine{g, t} }

// Undo runs a script at the end of the test, unless that has failed.
func (m *Machine) Undo(script string) {
	m.t.Cleanup(func() {
		if m.t.Failed() {
			return
		}
		if _, err := m.Shell(context.Background(), script); err != nil {
			m.t.Error(err)
		}
	})
}

// In returns the machine for a subtest.
func (m *Machine) In(t *testing.T) *Machine { return &Machine{m.Guest, t} }

// Check ends the test on an error, and shows the sensor's log.
func (m *Machine) Check(err error) {
	m.t.Helper()
	if err != nil {
		log, _ := m.Shell(m.t.Context(), "tail -n 40 "+Log+" 2>/dev/null || journalctl -b -n 40 -u lintel")
		m.t.Fatalf("%v\nthe sensor's log:\n%s", err, log)
	}
}

// Run runs a script that must succeed, and print each of want.
func (m *Machine) Run(script string, want ...string) string {
	m.t.Helper()
	output, err := m.Shell(m.t.Context(), script)
	m.Check(err)
	rig.Contains(m.t, output, want...)
	return output
}

// Fails runs a script that must fail, and say why.
func (m *Machine) Fails(script, why string, more ...string) {
	m.t.Helper()
	output, err := m.Shell(m.t.Context(), script)
	if err == nil {
		err = fmt.Errorf("%s succeeded:\n%s", script, output)
	}
	if !errors.As(err, new(*guest.ExitError)) {
		m.Check(err)
	}
	rig.Contains(m.t, output, append(more, why)...)
}

// Await repeats a script until it succeeds.
func (m *Machine) Await(script string) {
	m.t.Helper()
	m.Check(backend.Await(m.t.Context(), func() error {
		_, err := m.Shell(m.t.Context(), script)
		return err
	}))
}

// Write writes a file.
func (m *Machine) Write(path, text string) {
	m.t.Helper()
	m.Check(m.WriteFile(m.t.Context(), path, text))
}

// StartSensor runs a command line in the background, and waits until that sensor enforces.
func (m *Machine) StartSensor(commandLine string) {
	m.t.Helper()
	defer time.AfterFunc(startTimeout, m.giveUp).Stop()
	m.Run(`: >` + Log + "; " + commandLine + ` >/tmp/records 2>` + Log + ` &
		echo $! >/tmp/sensor.pid
		until grep -q msg=ready ` + Log + `; do kill -0 $!; sleep 0.5; done`)
}

// giveUp turns a guest off, so that what waits for it fails and shows its console. If it still runs, that has each task's stack.
func (m *Machine) giveUp() {
	defer time.AfterFunc(time.Minute, m.Close).Stop()
	_, _ = m.Shell(m.t.Context(), "dmesg -n 8; echo t >/proc/sysrq-trigger; tail -n 40 "+Log+" >/dev/console; sleep 1")
	m.Close()
}

// Collector is a real Collector that the guest can reach.
type Collector struct {
	*backend.Collector
	m *Machine
}

// Collector prepares one, and does not start it.
func (m *Machine) Collector() Collector {
	m.t.Helper()
	c, err := backend.NewCollector(m.t.TempDir(), []string{"local.yaml"})
	m.Check(err)
	m.t.Cleanup(c.Kill)
	m.Check(m.ShareHostPort(int(c.HTTP)))
	return Collector{c, m}
}

// Endpoint is the variable that sends everything to it.
func (c Collector) Endpoint() string { return "OTEL_EXPORTER_OTLP_ENDPOINT=" + c.HTTP.URL() }

// Await waits until check accepts what the Collector has received, and returns that.
func (c Collector) Await(check func(backend.Received) error) (got backend.Received) {
	c.m.t.Helper()
	c.m.Check(backend.Await(c.m.t.Context(), func() (err error) {
		if got, err = c.Received(); err != nil {
			return err
		}
		return check(got)
	}))
	return got
}

// AwaitRecord waits for a record of an event that has these attributes.
func (c Collector) AwaitRecord(event string, attributes map[string]string) (found backend.Log) {
	c.m.t.Helper()
	c.Await(func(got backend.Received) error {
	records:
		for _, found = range got.Events(event) {
			for key, want := range attributes {
				if found.Attributes[key] != want {
					continue records
				}
			}
			return nil
		}
		return fmt.Errorf("no %s record has %v among %v", event, attributes, got.Events(event))
	})
	return found
}
