package agent

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/testutil/transcript"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// The variables are for the whole process, so the tests that set them run before the others start.

func newBackend(t *testing.T) (server *httptest.Server, received *transcript.Buffer) {
	received = &transcript.Buffer{}
	server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(received, request.Body)
	}))
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	return server, received
}

func (r *rig) exportError(signal string) string {
	for _, exporter := range r.status().Telemetry.Exporters {
		if exporter.Signal == signal {
			return exporter.Error
		}
	}
	return ""
}

func (r *rig) awaitExportError(signal, why string) {
	r.Helper()
	r.await(signal+" fails with "+why, func() bool {
		return strings.Contains(r.exportError(signal), why) && strings.Contains(r.log.String(), why)
	})
}

func refusalOf(path string, at time.Time) []sensor.Event {
	return []sensor.Event{{Kind: sensor.Violation, ID: path, Time: at, Count: 1, Action: policy.Deny, Path: path}}
}

func TestAWrongVariableStopsNoStart(t *testing.T) {
	for name, value := range map[string]string{"OTEL_EXPORTER_OTLP_PROTOCOL": "grcp", "OTEL_CONFIG_FILE": "/nonexistent"} {
		t.Run(name, func(t *testing.T) {
			_, received := newBackend(t)
			t.Setenv(name, value)
			r := newSerialRig(t).start()
			r.wantRules(1)
			r.awaitExportError("logs", name)
			r.events <- refusalOf("/srv/one/meanwhile", time.Now())
			r.Stop()
			r.check(r.Wait())

			t.Setenv(name, "")
			r.start().await("the record has come", func() bool { return strings.Contains(received.String(), "/srv/one/meanwhile") })
		})
	}
}

func TestAStateDirectoryThatCannotBeUsedStopsNoStart(t *testing.T) {
	r := newRig(t)
	r.values["state_dir"], r.values["persist"] = r.path("policy.yaml"), "true"
	r.start().wantRules(1)
	r.awaitExportError("journal", "not a directory")
	r.awaitRecord(map[string]any{"event": "lintel.sensor.start"})
}

func TestCountersThatCannotBeReadStopNoStart(t *testing.T) {
	r := newRig(t)
	r.fail("stats")
	r.start().wantRules(1)
	r.await("it is logged", func() bool { return strings.Contains(r.log.String(), "signal=stats") })
}

func TestAWrongSettingForExportStopsNoStart(t *testing.T) {
	r := newRig(t)
	r.values["listen"], r.values["journal.size"] = "9464", "plenty"
	r.start().wantRules(1)
	for _, shown := range []string{fmt.Sprint(r.status().Warnings), r.log.String()} {
		if !strings.Contains(shown, "listen cannot be") || !strings.Contains(shown, "journal.size cannot be") {
			t.Errorf("they are not both named in %s", shown)
		}
	}
}

func TestAPortInUseStopsNoStartAndIsTakenOnceItIsFree(t *testing.T) {
	r := newRig(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	r.values["listen"] = taken.Addr().String()
	r.start().wantRules(1)
	r.awaitExportError("listen", "address already in use")
	r.check(taken.Close())
	r.await("it listens", func() bool { return r.exportError("listen") == "" })
	answer, err := http.Get("http://" + taken.Addr().String() + "/readyz")
	r.check(err)
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		t.Errorf("/readyz answers %s", answer.Status)
	}
}

func TestAPolicyThatCutsOffTheBackendStartsButIsNotReloaded(t *testing.T) {
	backend, received := newBackend(t)
	cutOff := fmt.Sprintf("{version: 1, rules: {backend: {addresses: '%s', action: kill}}}", backend.Listener.Addr())
	why := "refusing to connect to " + backend.Listener.Addr().String()
	r := newSerialRig(t)
	r.write("policy.yaml", cutOff)
	r.start().wantRules(1)
	r.awaitExportError("logs", why)
	r.check(r.Reload()) // It makes nothing worse.
	if received.String() != "" {
		t.Error("the sensor has connected, for which the kernel would have killed it")
	}

	r.write("policy.yaml", twoPolicy)
	r.check(r.Reload())
	r.await("the first record has come", func() bool { return strings.Contains(received.String(), "Lintel started") })
	r.write("policy.yaml", cutOff)
	r.wantError(r.Reload(), why)
	r.wantRules(2)
}

// withBacklog is a machine whose kernel holds events from before the start.
type withBacklog struct {
	*rig
	backlog []sensor.Event
	once    sync.Once
}

func (m *withBacklog) openKernel(options sensor.Options) (kernel, error) {
	opened, err := m.rig.openKernel(options)
	return backlogKernel{opened, m}, err
}

type backlogKernel struct {
	kernel
	machine *withBacklog
}

func (k backlogKernel) Read(ctx context.Context, deliver func([]sensor.Event) error) error {
	k.machine.once.Do(func() { _ = deliver(k.machine.backlog) })
	return k.kernel.Read(ctx, deliver)
}

// A backend may reject a record that is much older than its newest.
func TestWhatHappenedBeforeAStartIsRecordedBeforeIt(t *testing.T) {
	r := newRig(t)
	var err error
	r.options.Settings, err = ParseSettings(r.values)
	r.check(err)
	machine := &withBacklog{rig: r, backlog: refusalOf("/srv/one/old", time.Now().Add(-2*time.Hour))}
	started, err := start(t.Context(), r.options, machine, r.timing)
	r.check(err)
	started.Stop()
	r.check(started.Wait())
	if first := r.recordsWith(nil)[0]; first["file.path"] != "/srv/one/old" {
		t.Errorf("the first record is %v", first)
	}
}
