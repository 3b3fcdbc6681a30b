package compatibility

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/machine"
)

const (
	policy = `version: 1
programs:
  parent: {exe: /opt/parent/env, inherit: true}
rules:
  keys: {files: [/srv/keys], read: [/opt/granted, parent]}
  notes: {files: [/srv/notes]}
  drill: {files: [/srv/drill]}
  vault: {addresses: [vault.test]}
`
	settings = "version: 1\npolicy: policy.yaml\npersist: true\nlisten: 127.0.0.1:9464\ncache: {entries: 4096}\njournal.size: 16MiB\n" +
		"dns.servers: 127.0.0.1:53\n"
	prepare = `mkdir -p /srv/keys /srv/notes /opt/parent; touch /srv/keys/key /srv/notes/journaled /srv/notes/unread
		cp /usr/local/bin/reader /opt/granted; cp /bin/busybox /opt/parent/env; ln /opt/released /usr/bin/lintel
		touch /srv/drill; echo 127.0.0.2 vault.test >>/etc/hosts`
)

// loop reads the key until the returned function is called, which says how that went.
func loop(t *testing.T, m *machine.Machine, program string) (stop func() (allowed, refused uint64)) {
	var output strings.Builder
	stdin, input := io.Pipe()
	// The verifier needs most of the CPU.
	reader := m.Command(t.Context(), "sh", "-ec", "renice -n 10 -p $$; exec "+program+" read /srv/keys/key loop")
	reader.Stdin, reader.Stdout = stdin, &output
	m.Check(reader.Start())
	return func() (allowed, refused uint64) {
		m.Check(input.Close())
		m.Check(reader.Wait())
		_, err := fmt.Sscan(output.String(), &allowed, &refused)
		m.Check(err)
		return allowed, refused
	}
}

var labelValue = regexp.MustCompile(`="[^"]*"`)

// surface lists what scripts and dashboards can read of a running sensor.
func surface(m *machine.Machine) map[string]bool {
	found := map[string]bool{}
	m.Run("wget -qO- http://127.0.0.1:9464/healthz http://127.0.0.1:9464/readyz", "enforcing\nenforcing")
	for line := range strings.Lines(m.Run("wget -qO- http://127.0.0.1:9464/metrics")) {
		if series, _, _ := strings.Cut(labelValue.ReplaceAllString(line, ""), " "); strings.HasPrefix(series, "lintel_") {
			found[series] = true
		}
	}
	var status any
	m.Check(json.Unmarshal([]byte(m.Run("lintel status --json")), &status))
	var visit func(path string, value any)
	visit = func(path string, value any) {
		found[fmt.Sprintf("%s, a %T", path, value)] = true
		object, _ := value.(map[string]any)
		for key, child := range object {
			visit(path+"."+key, child)
		}
	}
	visit("status", status)
	return found
}

func TestAnUpgradeLeavesNoGapAndLosesNoRecord(t *testing.T) {
	withEachRelease(t, func(t *testing.T, released, current build) {
		m := machine.Start(t, guest.Options{
			// Otherwise each command is a group of its own to the scheduler, and the readers' priority counts for nothing.
			KernelArgs: []string{"noautogroup"},
			Binaries:   []string{"./test/internal/reader"}, Files: map[string]string{"/opt/released": released.binary, "/opt/current": current.binary},
		})
		m.Write("/etc/lintel/policy.yaml", policy)
		m.Write("/etc/lintel/settings.yaml", settings)
		m.Run(prepare)
		// The Collector is down until the end, so the release's records are in its journal or in the kernel.
		collector := m.Collector()
		start := collector.Endpoint() + " OTEL_METRIC_EXPORT_INTERVAL=2000 lintel run --config /etc/lintel/settings.yaml"
		m.StartSensor(start)
		// Only the release's pinned state knows where the heir got its grant.
		granted, heir, other := loop(t, m, "/opt/granted"), loop(t, m, "/opt/parent/env reader"), loop(t, m, "reader")
		m.Fails("cat /srv/notes/journaled", "Permission denied")
		m.Await("grep -rq /srv/notes/journaled /var/lib/lintel")
		before := surface(m)
		storesState := strings.Contains(released.manual(t), "last-policy.json")
		if storesState {
			storeState(m)
		}

		m.Run("lintel stop", "stays in force")
		m.Fails("cat /srv/notes/unread", "Permission denied")
		m.Run("ln -f /opt/current /usr/bin/lintel")
		m.StartSensor(start)
		wantKept(t, "series and status fields", 60, before, surface(m))

		for _, stop := range []func() (uint64, uint64){granted, heir} {
			if allowed, refused := stop(); allowed == 0 || refused != 0 {
				t.Errorf("a granted reader was allowed %d times and refused %d", allowed, refused)
			}
		}
		allowed, refused := other()
		if allowed != 0 || refused == 0 {
			t.Errorf("the ungranted reader was allowed %d times and refused %d", allowed, refused)
		}
		m.Check(collector.Start(t.Context()))
		for _, path := range []string{"/srv/notes/journaled", "/srv/notes/unread"} {
			collector.AwaitRecord(catalog.EventViolation, map[string]string{"file.path": path, "security_rule.name": "notes", "process.executable.path": "/usr/bin/busybox"})
		}
		collector.Await(func(got backend.Received) error {
			recorded, counted := got.Count(catalog.EventViolation), uint64(got.Latest(catalog.Violations.Name, "keys", "read", "deny").AsInt)
			if exported := uint64(got.Latest(catalog.EventsExported.Name).AsInt); recorded != refused+2 || exported != recorded || counted != refused {
				return fmt.Errorf("of %d+2 refusals, %d are in records, %d counted as exported, and %d+2 counted", refused, recorded, exported, counted)
			}
			return nil
		})
		t.Logf("%d refusals across the upgrade, each in a record", refused+2)
		if storesState {
			wantTheRelaxationToHold(m)
		}
		m.Run("[ $(ls -d /sys/fs/bpf/lintel/v1/install-* | wc -l) = 1 ]; lintel unload; cat /srv/keys/key")
		if storesState {
			bootsFromStoredState(m, collector, start)
		}
	})
}
