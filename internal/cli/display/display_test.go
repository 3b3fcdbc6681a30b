package display

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/export/record"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/internal/testutil/golden"
	"github.com/lintel/lintel/policy"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	m.Run()
}

func latency(counts ...uint64) (l status.Latency) {
	for i, count := range counts {
		l.Samples += count
		l.Buckets = append(l.Buckets, status.Bucket{UpTo: 16 << (2 * i), Count: count})
	}
	l.Buckets[len(counts)-1].UpTo = 0
	l.Mean, l.P50, l.P90, l.P99 = 45, 40, 1234, 1234567
	return l
}

func TestStatus(t *testing.T) {
	var text strings.Builder
	noon := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	err := Output{writer: &text}.Status(&control.Status{
		Running: true, Enforcing: true, Persist: true, Version: "v1", PID: 7, Started: time.Now().Add(time.Hour),
		Policy: control.Policy{
			Source: "/p\x1b", Digest: "sha256:ab", Loaded: noon, Rules: 1, Programs: 2, Stale: "one\ntwo", Warnings: []string{"w"},
			NotInForce: map[string][]string{"kms": {"a.test", "b.test"}},
		},
		Unresolved: map[string]string{"a.test": "no answer"},
		Telemetry: &status.Figures{
			Since: noon, Hooks: []string{"file_open"},
			Cache: status.Cache{Hits: 1234567, Misses: 89, HitRatio: 0.9999, Limit: 1024},
			Warm:  latency(0, 9000, 1000, 1, 0), Cold: latency(0, 0, 5, 10, 1),
			Violations: []status.Violation{{Rule: "keys", Operation: policy.Read, Action: policy.Deny, Count: 1500}},
			Books:      status.Books{Violations: 1500, Exported: 1400, Lost: map[string]uint64{"ring_full": 100, "other": 0}},
			Exporters:  []status.Exporter{{Signal: "logs", Destination: "127.0.0.1:4317", Error: "refused"}},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	// The second line has the uptime.
	lines := strings.SplitAfter(text.String(), "\n")
	golden.File(t, "testdata/status.txt", lines[0]+strings.Join(lines[2:], ""))
}

func TestRecordsAreAlignedAndStayText(t *testing.T) {
	const violation = `{"time":"2026-01-02T12:00:00Z","event":"lintel.policy.violation","lintel.count":`
	const inContainer = `"security_rule.name":"keys","lintel.action":"deny","lintel.operation":"read","file.path":"/a",` +
		`"process.pid":2,"process.executable.path":"/x","container.id":"0123456789abcdef"`
	show := func(output Output) string {
		var text strings.Builder
		output.writer = &text
		printRecord := output.Records(false)
		for _, line := range []string{
			violation + `1,"security_rule.name":"keys","lintel.action":"deny","lintel.operation":"read","file.path":"/a\\x1b[2J\\n\\xff","process.pid":1,"process.executable.path":"/usr/bin/cat"}`,
			violation + `3,"security_rule.name":"kms","lintel.action":"audit","lintel.operation":"connect","network.peer.address":"::1","network.peer.port":1,"process.pid":4321,"process.executable.path":"/x"}`,
			violation + `1,` + inContainer + `,"container.name":"web\\x1b"}`,
			violation + `1,` + inContainer + `,"k8s.namespace.name":"shop","k8s.pod.name":"cart-1","k8s.container.name":"app"}`,
			violation + `1,` + inContainer + `}`,
			`{"time":"2026-01-02T12:00:00Z","event":"lintel.event.loss","body":"5 records were lost"}`,
		} {
			var record record.Record
			if err := record.UnmarshalJSON([]byte(line)); err != nil || printRecord(record) != nil {
				t.Fatal(err)
			}
		}
		return text.String()
	}
	golden.File(t, "testdata/records.txt", show(Output{}))
	if coloured := show(Output{colour: true}); !strings.Contains(coloured, "\x1b[1;31mdeny") || strings.Contains(coloured, "\x1b[2J") {
		t.Errorf("in colour: %q", coloured)
	}
}

func TestColourOnlyOnATerminal(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	got := [4]bool{To(terminal, nil).colour, To(terminal, []string{"NO_COLOR="}).colour, To(terminal, []string{"NO_COLOR=1"}).colour, To(&strings.Builder{}, nil).colour}
	if got != [4]bool{true, true, false, false} {
		t.Errorf("got %v", got)
	}
}

func TestJSONStaysText(t *testing.T) {
	var text strings.Builder
	if err := (Output{writer: &text}).JSON("\x1b\x7f\u009b\u202e"); err != nil ||
		strings.ContainsFunc(strings.TrimSpace(text.String()), func(char rune) bool { return !unicode.IsPrint(char) }) {
		t.Errorf("got %q, %v", text.String(), err)
	}
}
