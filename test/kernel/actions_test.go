package kernel

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/lintel/lintel/policy"
)

func replaceTarget(line string, target *actor) string {
	return strings.ReplaceAll(line, "TARGET", target.pid())
}

// wantViolations wants the events since the last look to stand for this many attempts, all of one kind.
func (w *world) wantViolations(count int, rule, action, operation string) {
	w.Helper()
	for _, event := range w.events() {
		if count -= int(event.Count); event.Rule != rule || string(event.Action) != action || string(event.Operation) != operation {
			w.Errorf("got %q, want a violation of %s, %s, %s", summary(event), rule, action, operation)
		}
	}
	if count != 0 {
		w.Errorf("the events of %s stand for %d attempts too few", rule, count)
	}
}

// breach is one way to violate one kind of rule.
type breach struct {
	line    string
	refusal syscall.Errno
}

// everyKind returns a policy with every kind of rule, and a breach of each. $D/bin/confined is bound by them all.
func (w *world) everyKind(action string, open, closed int) (string, []breach) {
	w.programs("$D/bin/confined")
	return fmt.Sprintf(`action: %s
programs: {c: {exe: $D/bin/confined, only_runs: [$D/bin/other], only_connects: ["127.0.0.1"]}}
rules:
  keys: {files: [$D/srv/keys], read: [$D/bin/reader]}
  kms: {addresses: ["127.0.0.1:%d"]}
  full: {devices: [/dev/full]}
harden: {anonymous_exec: %[1]s}
`, action, closed), []breach{
			{readKey, refused}, {"unlink $D/srv/keys/sub/key", refused}, {"exec /bin/true", refused}, {"read /dev/full", refused},
			{fmt.Sprint("tcp 127.0.0.1:", closed), barred}, {fmt.Sprint("tcp 127.0.0.2:", open), barred}, {"map-anonymous", refused},
		}
}

func TestKill(t *testing.T) {
	w := newWorld(t).keys()
	text, breaches := w.everyKind("kill", w.listen(), w.listen())
	w.enforce(text)
	for _, b := range breaches {
		w.wantExit(killed, "$D/bin/confined "+b.line)
		if events := w.events(); len(events) != 1 || events[0].Action != policy.Kill {
			t.Errorf("%s: %v", b.line, events)
		}
	}
	w.wantExit(allowed, "$D/bin/reader read $D/srv/keys/sub/key")
}

func TestIsolate(t *testing.T) {
	w := newWorld(t).keys()
	open := w.listen()
	text, breaches := w.everyKind("isolate", open, w.listen())
	w.enforce(text)
	peer := fmt.Sprint(" 127.0.0.1:", open)
	traffic := []string{
		"held-write", "held-send", "held-sendfile", "held-splice-out", "held-read", "held-receive", "held-splice-in",
		"tcp" + peer, "udp-sendto" + peer, "run $D/bin/other tcp" + peer,
	}
	bystander := w.start("$D/bin/confined")
	for _, b := range breaches {
		confined := w.start("$D/bin/confined")
		confined.want(allowed, "hold"+peer)
		confined.want(allowed, traffic...)
		confined.want(b.refusal, b.line)
		if events := w.events(); len(events) != 1 || events[0].Action != policy.Isolate {
			t.Errorf("%s: %v", b.line, events)
		}
		confined.want(barred, traffic...)
		confined.want(allowed, "read $D/srv/public")
		w.wantViolations(len(traffic), "lintel.isolation", "deny", "connect")
	}
	bystander.want(allowed, "tcp"+peer)
}

func TestTheAuditSettingRefusesNothingAtAll(t *testing.T) {
	w := newWorld(t).keys()
	text, breaches := w.everyKind("kill", w.listen(), w.listen())
	w.options = policy.CompileOptions{Audit: true, Lock: []string{w.expand("$D/srv/public")}}
	w.enforce(strings.Replace(text, "harden: {", "harden: {loader_env: deny, ", 1))
	reader := w.start("$D/bin/reader")
	breaches = append(breaches, breach{line: "peek-memory " + reader.pid()}, breach{line: "chmod $D/bin/reader"}, breach{line: "write $D/srv/public"},
		breach{line: "run $D/bin/other run /usr/bin/env LD_PRELOAD= /bin/true"})
	for _, b := range breaches {
		w.wantExit(allowed, "$D/bin/confined "+b.line)
		if events := w.events(); len(events) == 0 || events[len(events)-1].Action != policy.Audit {
			t.Errorf("%s: %v", b.line, events)
		}
	}
}

func TestQuietRefusesAndCountsWithNoRecordOrKill(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce("rules: {hushed: {files: [$D/srv/keys], quiet: [$D/bin/other], action: kill}}")
	before := w.stats().Suppressed["quiet"]
	w.start("$D/bin/other").wantOnly(refused, "repeat 5"+readKey)
	w.wantEvents()
	stats := w.stats()
	var series []string
	for _, s := range stats.Violations {
		if s.Rule == "hushed" {
			series = append(series, fmt.Sprint(s.Operation, " ", s.Action, " ", s.Count))
		}
	}
	const want = "connect kill 0, connect quiet 0, read kill 0, read quiet 5, run kill 0, run quiet 0, write kill 0, write quiet 0"
	if got := strings.Join(series, ", "); got != want || stats.Suppressed["quiet"]-before != 5 {
		t.Errorf("series: %s; suppressed: %d", got, stats.Suppressed["quiet"]-before)
	}
}
