package kernel

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/lintel/lintel/sensor"
)

const keysPolicy = `
rules:
  keys:
    files: [$D/srv/keys]
    read: [$D/bin/reader]
    write: [$D/bin/writer]
`

// keys sets up the world of keysPolicy, without enforcing it.
func (w *world) keys() *world {
	w.programs("$D/bin/reader", "$D/bin/writer", "$D/bin/other")
	w.files("$D/srv/keys/key", "$D/srv/keys/sub/key", "$D/srv/keys2/key", "$D/srv/public")
	return w
}

func TestOnlyGrantedProgramsOpenAProtectedFile(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce(keysPolicy)
	reader, writer, other := w.start("$D/bin/reader"), w.start("$D/bin/writer"), w.start("$D/bin/other")
	// The first round is cold and the second warm.
	for range 2 {
		reader.want(allowed, "read $D/srv/keys/key", "read $D/srv/keys/sub/key", "list $D/srv/keys")
		reader.want(refused, "write $D/srv/keys/key")
		writer.want(allowed, "read $D/srv/keys/key", "write $D/srv/keys/key")
		other.want(refused, "read $D/srv/keys/key", "read $D/srv/keys/sub/key", "list $D/srv/keys")
		other.want(allowed, "read $D/srv/keys2/key", "write $D/srv/public", "list $D/srv",
			"stat $D/srv/keys/key", "chdir $D/srv/keys", "open-path $D/srv/keys/key")
	}
}

func TestAViolationSaysWhoDidWhat(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce(keysPolicy)
	t.Setenv("TRACEPARENT", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
	other := w.start("$D/bin/other", asUser)
	other.want(allowed, "chdir $D/srv")
	before := time.Now()
	other.want(refused, "read keys/key")
	after := time.Now()
	other.end()

	event := w.wantEvents("violation keys deny read $D/srv/keys/key")[0]
	self, err := os.Executable()
	w.check(err)
	got, want := event.Process, sensor.Process{
		PID: other.command.Process.Pid, ParentPID: os.Getpid(), UID: 1000, Executable: w.expand("$D/bin/other"), ParentExecutable: self,
		Arguments: w.words("$D/bin/other serve"), WorkingDirectory: w.expand("$D/srv"), TraceParent: os.Getenv("TRACEPARENT"),
	}
	if got.PID != want.PID || got.ParentPID != want.ParentPID || got.UID != want.UID || got.Executable != want.Executable ||
		got.ParentExecutable != want.ParentExecutable || !slices.Equal(got.Arguments, want.Arguments) ||
		got.WorkingDirectory != want.WorkingDirectory || got.TraceParent != want.TraceParent {
		t.Errorf("process:\n%+v\nwant:\n%+v", got, want)
	}
	// The slack is for reading two clocks, one after the other.
	if event.Time.Before(before.Add(-time.Second)) || event.Time.After(after.Add(time.Second)) {
		t.Errorf("the event is at %v, and the open was from %v to %v", event.Time, before, after)
	}
}

func TestTheMostSpecificRuleAloneDecides(t *testing.T) {
	w := newWorld(t).keys()
	w.files("$D/srv/keys/shared/note", "$D/srv/keys/shared/secret", "$D/srv/single", "$D/srv/single2")
	w.enforce(keysPolicy + `
  shared: {files: [$D/srv/keys/shared], read: [everyone]}
  secret: {files: [$D/srv/keys/shared/secret, $D/srv/single], read: [$D/bin/other]}
`)
	reader, writer, other := w.start("$D/bin/reader"), w.start("$D/bin/writer"), w.start("$D/bin/other")
	for range 2 {
		other.want(allowed, "read $D/srv/keys/shared/note", "list $D/srv/keys/shared", "read $D/srv/keys/shared/secret", "read $D/srv/single")
		other.want(refused, "read $D/srv/keys/key")
		reader.want(refused, "read $D/srv/keys/shared/secret", "read $D/srv/single")
		reader.want(allowed, "read $D/srv/single2", "read $D/srv/keys/shared/note")
		writer.want(refused, "write $D/srv/keys/shared/note")
	}
}

func TestAuditAllowsAndReports(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce("action: audit" + keysPolicy)
	w.start("$D/bin/other").want(allowed, "read $D/srv/keys/key", "create $D/srv/keys/new", "chmod $D/bin/reader")
	w.wantEvents("violation keys audit read $D/srv/keys/key", "violation keys audit write $D/srv/keys/new",
		"violation lintel.trusted_program audit write $D/bin/reader")
}

func TestLookupsAreCountedExactly(t *testing.T) {
	w := newWorld(t).keys()
	w.sh("mkdir $(seq 0 199 | sed 's|.*|$D/srv/keys/& $D/srv/keys2/&|')")
	w.enforce(keysPolicy)
	reader := w.start("$D/bin/reader")
	reader.want(allowed, "read $D/srv/keys2/key", "read $D/srv/keys/key")

	const rounds = 5000
	// The first reading of the stats opens a file of its own.
	w.stats()
	before := w.stats()
	reader.wantOnly(allowed, "repeat 5000 read $D/srv/keys2/key")
	reader.wantOnly(allowed, "repeat 5000 read $D/srv/keys/key")
	reader.wantOnly(allowed, "repeat 200 tmpfile $D/srv/keys2/#")
	reader.wantOnly(refused, "repeat 200 tmpfile $D/srv/keys/#")
	w.check(w.sensor.Verify())
	after := w.stats()
	for name, c := range map[string]struct{ got, want uint64 }{
		"unprotected hits":   {after.Cache.UnprotectedHits - before.Cache.UnprotectedHits, rounds},
		"protected hits":     {after.Cache.ProtectedHits - before.Cache.ProtectedHits, rounds},
		"unprotected misses": {after.Cache.UnprotectedMisses - before.Cache.UnprotectedMisses, 200},
		"protected misses":   {after.Cache.ProtectedMisses - before.Cache.ProtectedMisses, 200},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %d, want %d", name, c.got, c.want)
		}
	}
	if grown := after.Cache.Usage - before.Cache.Usage; grown < 380 || grown > 402 {
		t.Errorf("400 new directories added %d entries to the cache", grown)
	}
	samples := func(h sensor.Histogram) (sum uint64) {
		for _, count := range h.Counts {
			sum += count
		}
		return sum
	}
	if warm := samples(after.Warm) - samples(before.Warm); warm < 2*rounds/128*3/4 || warm > 2*rounds/128*5/4 {
		t.Errorf("%d of %d warm decisions were timed, want 1 in 128", warm, 2*rounds)
	}
	if cold := samples(after.Cold) - samples(before.Cold); cold < 400/8*3/4 || cold > 400/8*5/4 {
		t.Errorf("%d of 400 cold decisions were timed, want 1 in 8", cold)
	}
}
