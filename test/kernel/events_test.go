package kernel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lintel/lintel/sensor"
)

// books returns the violations counted, less those that are suppressed or lost.
func (w *world) books() (owed uint64) {
	w.Helper()
	stats := w.stats()
	for _, series := range stats.Violations {
		owed += series.Count
	}
	return owed - stats.Suppressed["quiet"] - stats.Suppressed["rate_limit"] - stats.Lost["ring_full"]
}

func (w *world) wantBooksBalance(before uint64, events []sensor.Event) {
	w.Helper()
	owed := w.books() - before
	for _, event := range events {
		if event.Kind == sensor.Violation {
			owed -= event.Count
		}
	}
	if owed != 0 {
		w.Errorf("the books are out by %d", int64(owed))
	}
}

func TestIdenticalAttemptsFoldIntoOneEvent(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce(keysPolicy)
	other := w.start("$D/bin/other")
	for range 2 {
		other.wantOnly(refused, "repeat 3000"+readKey)
		other.want(refused, "write $D/srv/keys/key")
		w.wantEvents("violation keys deny read $D/srv/keys/key x3000", "violation keys deny write $D/srv/keys/key")
	}
}

// The second peer differs from the first in just those bits that would cancel out between two rounds of the hash.
func TestAttemptsOnDifferentPeersAreNotFolded(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce(`rules: {net: {addresses: ["[fd00::/8]"], connect: [$D/bin/reader]}}`)
	w.start("$D/bin/other").want(barred, "udp-connect [fd00::1]:9", "udp-connect [fd00::80:0:80:0:81]:9")
	w.wantEvents("violation net deny connect [fd00::1]:9", "violation net deny connect [fd00::80:0:80:0:81]:9")
}

// Such files have no name, and the kernel gives one the dentry that it has just taken from another.
func TestAttemptsOnDifferentNamelessFilesAreNotFolded(t *testing.T) {
	w := newWorld(t).keys()
	other := w.start("$D/bin/other")
	var reads []string
	for i := range 30 {
		path := fmt.Sprint("$D/srv/keys/nameless", i)
		w.files(path)
		other.want(allowed, "handle "+path)
		reads = append(reads, "read-handle / "+other.output)
	}
	w.enforce(keysPolicy)
	w.dropCaches()
	for _, read := range reads {
		other.want(refused, read)
		// A dentry is freed after a grace period.
		time.Sleep(30 * time.Millisecond)
	}
	w.wantEvents(slices.Repeat([]string{undecidedRead}, len(reads))...)
}

func TestAttemptsBeforeAndAfterAMoveAreNotFolded(t *testing.T) {
	w := newWorld(t).keys()
	w.files("$D/srv/keys/old/a/f")
	w.enforce(keysPolicy)
	other := w.start("$D/bin/other")
	other.want(refused, "read $D/srv/keys/old/a/f")
	w.start("$D/bin/writer").want(allowed, "rename $D/srv/keys/old $D/srv/keys/new")
	other.want(refused, "read $D/srv/keys/new/a/f")
	w.wantEvents("violation keys deny read $D/srv/keys/old/a/f", "violation keys deny read $D/srv/keys/new/a/f")
}

func TestANoisyProcessHidesNoOthersFirstViolation(t *testing.T) {
	w := newWorld(t).keys()
	long := "$D/srv/keys/" + strings.Repeat(strings.Repeat("d", 250)+"/", 14)
	w.files(long + "f")
	w.enforce(keysPolicy)
	before, stats := w.books(), w.stats()
	// Nobody reads the ring, and these are enough to fill it.
	for range 8 {
		w.start("$D/bin/other").wantOnly(refused, "repeat 300 create "+long+"#")
	}
	w.start("$D/bin/other").wantOnly(refused, "repeat 1 create $D/srv/keys/first")
	events := w.events()
	if last := summary(events[len(events)-1]); last != w.expand("violation keys deny write $D/srv/keys/first") {
		t.Errorf("the last event is %.100q", last)
	}
	if lost := w.stats().Lost["ring_full"]; lost == stats.Lost["ring_full"] {
		t.Error("the ring never ran short, so nothing was shown")
	}
	w.wantBooksBalance(before, events)

	before = w.books()
	w.start("$D/bin/other").wantOnly(refused, "repeat 5000 create $D/srv/keys/#")
	if w.stats().Suppressed["rate_limit"] == stats.Suppressed["rate_limit"] {
		t.Error("no rate was limited")
	}
	w.wantBooksBalance(before, w.events())
}

func TestRaceBetweenEventsAndTheirReaderKeepsTheBooks(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce(keysPolicy)
	before := w.books()
	actors := []*actor{w.start("$D/bin/other"), w.start("$D/bin/other"), w.start("$D/bin/other")}
	for _, a := range actors {
		a.want(allowed, "loop"+readKey)
	}
	var events []sensor.Event
	for range 200 {
		events = append(events, w.events()...)
	}
	var attempts int
	for _, a := range actors {
		attempts += a.wantOnly(refused, "stop")
	}
	w.wantBooksBalance(before, append(events, w.events()...))
	t.Logf("%d attempts in %d events", attempts, len(events))
}

func TestAnEventComesAgainUntilItIsDelivered(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce(keysPolicy)
	other := w.start("$D/bin/other")
	other.wantOnly(refused, "repeat 7"+readKey)
	var first sensor.Event
	failure := errors.New("the journal is gone")
	if err := w.sensor.Read(context.Background(), func(events []sensor.Event) error { first = events[0]; return failure }); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	other.wantOnly(refused, "repeat 2"+readKey)
	again := w.wantEvents("violation keys deny read $D/srv/keys/key x7", "violation keys deny read $D/srv/keys/key x2")
	if again[0].ID != first.ID || again[1].ID == first.ID {
		t.Errorf("ids: %s, then %s and %s", first.ID, again[0].ID, again[1].ID)
	}
}

func TestLogReportsAllowedOpensAndExecs(t *testing.T) {
	w := newWorld(t).keys()
	// A Go program opens some of these as it starts.
	own := func() (lines []string) {
		for _, event := range w.events() {
			if strings.HasPrefix(event.Path, w.dir) {
				lines = append(lines, summary(event))
			}
		}
		return lines
	}
	reader, other := w.start("$D/bin/reader"), w.start("$D/bin/other")
	act := func(a *actor) {
		a.want(allowed, "write $D/srv/public", "run $D/bin/other nothing")
		a.want(refused, "write $D/srv/keys/key")
	}
	const violation = "violation keys deny write $D/srv/keys/key"
	logged := strings.Split(w.expand("access write $D/srv/public\naccess run $D/bin/other\n"+violation), "\n")

	w.enforce("programs: {logged: {exe: $D/bin/reader, log: [open, exec]}}" + keysPolicy)
	act(reader)
	act(other)
	if got := own(); !slices.Equal(got, append(logged, w.expand(violation))) {
		t.Errorf("one program: %q", got)
	}
	w.options.LogOpens, w.options.LogExecs = true, true
	w.enforce(keysPolicy)
	act(other)
	if got := own(); !slices.Equal(got, logged) {
		t.Errorf("the whole host: %q", got)
	}
}

func TestAccessEventsNeverCrowdOutViolations(t *testing.T) {
	w := newWorld(t).keys()
	long := "$D/" + strings.Repeat(strings.Repeat("d", 250)+"/", 14)
	w.files(long + "f")
	w.enforce("programs: {logged: {exe: $D/bin/other, log: [open]}}" + keysPolicy)
	before, other := w.stats(), w.start("$D/bin/other")
	other.wantOnly(allowed, fmt.Sprintf("repeat 1500 create %s#", long))
	other.wantOnly(refused, "repeat 150 create $D/srv/keys/#")
	violations := slices.DeleteFunc(w.events(), func(e sensor.Event) bool { return e.Kind != sensor.Violation })
	if dropped := w.stats().Dropped - before.Dropped; len(violations) != 150 || dropped == 0 {
		t.Errorf("%d of 150 violations arrived, and %d access events were dropped", len(violations), dropped)
	}
}
