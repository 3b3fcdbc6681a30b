package kernel

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/grants"
	"github.com/lintel/lintel/internal/manifest"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

func (w *world) parse(text string) *policy.Policy {
	w.Helper()
	parsed, err := policy.Parse(policy.Source{Name: "policy.yaml", Data: []byte("version: 1\n" + w.expand(text))})
	w.check(err)
	return parsed
}

// shadow takes effect with the next policy.
func (w *world) shadow(text string) {
	w.host.Tenants = []*spec.Tenant{{Name: "shadow/", IsShadow: true, Policy: w.parse(text)}}
}

func (w *world) differences() map[string]uint64 {
	byOutcome := map[string]uint64{}
	for _, difference := range w.stats().Differences {
		byOutcome[difference.Outcome] += difference.Count
	}
	return byOutcome
}

// shadowModel wants a difference exactly where the candidate, compiled on its own, has another verdict.
type shadowModel struct {
	*model
	candidate  *policy.Compiled
	identities map[int]eval.Identity
	want       map[string]uint64
}

func (s *shadowModel) newPolicies() {
	self, err := os.Executable()
	s.check(err)
	text := s.sourceWith(s.drawPolicy())
	s.host.Tenants = nil
	s.candidate, err = policy.Compile(s.parse(text), s.host, s.options)
	s.check(err)
	for _, uid := range modelUsers {
		s.identities[uid] = s.candidate.Identify(eval.Process{Executable: self, UID: uint32(uid)})
	}
	s.shadow(text)
	s.newPolicy()
}

func (s *shadowModel) observe(uid int, operation, from, to string, outcome error, byPolicy bool) {
	byCandidate := s.evaluateBy(s.candidate, s.identities[uid], operation, from, to).Refused()
	if byPolicy == byCandidate {
		return
	}
	side := map[bool]string{true: manifest.WouldAllow, false: manifest.WouldRefuse}[byPolicy]
	// A call that fails for a reason of its own may not have got as far as the hook, and has not if that would have stopped it.
	if outcome != nil && !errors.Is(outcome, refused) {
		if byPolicy && !errors.Is(outcome, syscall.EXDEV) || s.differences()[side] == s.want[side] {
			return
		}
	}
	s.want[side]++
}

func TestModelWithAShadow(t *testing.T) {
	s := &shadowModel{model: newModel(newWorld(t), 2), identities: map[int]eval.Identity{}}
	s.layers, s.mayMount, s.changePolicy, s.onAttempt = 2, false, s.newPolicies, s.observe
	// The kernel asks twice about an exchange.
	s.operations = slices.DeleteFunc(slices.Clone(s.operations), func(operation string) bool { return operation == "exchange" })
	s.newPolicies()
	before := s.differences()
	s.want = s.differences()
	for range scale(6, 200) {
		s.check(s.run(1))
		if got := s.differences(); fmt.Sprint(got) != fmt.Sprint(s.want) {
			t.Fatalf("after %d verdicts the kernel has counted %v, and the evaluator %v, under\n%s", s.compared, got, s.want, s.source)
		}
		s.newPolicies()
	}
	refuses, allows := s.want[manifest.WouldRefuse]-before[manifest.WouldRefuse], s.want[manifest.WouldAllow]-before[manifest.WouldAllow]
	if refuses < 20 || allows < 20 {
		t.Errorf("%d and %d differences show too little", refuses, allows)
	}
	t.Logf("%d verdicts agreed; the shadow would have refused %d more, and allowed %d", s.compared, refuses, allows)
}

func differsInEveryKindOfRule(w *world) {
	w.files("$D/same", "$D/looser", "$D/tighter")
	w.shadow(`harden: {user_namespaces: kill}
programs: {service: {exe: $D/service, only_connects: ["127.0.0.1:1"], action: isolate}}
rules: {same: {files: [$D/same]}, tighter: {files: [$D/tighter], read: [$D/other], action: kill}}`)
	w.options.Audit = true
	w.contain("rules: {same: {files: [$D/same]}, looser: {files: [$D/looser]}}")
	defer func() { w.options.Audit = false }()
	service, other := w.start("$D/service"), w.start("$D/other")
	other.want(allowed, "read $D/tighter", "read $D/same", "read $D/looser")
	service.want(allowed, "read $D/tighter", "read $D/tighter", "udp-sendto 127.0.0.1:1", "udp-sendto 127.0.0.1:2", "signal "+other.pid()+" 28")
	events := w.wantEvents("violation same audit read $D/same", "violation looser audit read $D/looser", "shadow looser read $D/looser",
		"shadow tighter read $D/tighter x2", "shadow programs.service.only_connects connect 127.0.0.1:2", "shadow programs.service.confined signal")
	if events[2].Outcome != manifest.WouldAllow || events[3].Outcome != manifest.WouldRefuse {
		w.Errorf("the outcomes are wrong: %+v", events)
	}
	w.host.Tenants = nil
}

func takesNoProgramsRoom(w *world) {
	w.files("$D/key")
	var programs []string
	for i := range 10 {
		programs = append(programs, fmt.Sprintf("p%d: {user: 0, only_runs: []}", i))
	}
	w.shadow("programs: {" + strings.Join(programs, ", ") + "}")
	w.contain("rules: {key: {files: [$D/key], read: [$D/granted]}}")
	granted := w.start("$D/granted")
	granted.want(allowed, "read $D/key")
	w.host.Tenants = nil
}

func notesTheUsesOfGrants(w *world) {
	w.files("$D/keys/a", "$D/site/page", "$D/site/inner/page", "$D/logs/a")
	text := `programs: {service: {exe: $D/service, only_reads: [$D/site, $D/site/inner, $D/idle, $D/keys, /proc, /sys], only_writes: [$D/logs, /dev/null]}}
rules: {keys: {files: [$D/keys], read: [$D/granted, $D/other], write: [service]}, port: {addresses: ["127.0.0.1:9"], connect: [$D/granted, $D/other]}}`
	service, granted := w.start("$D/service"), w.start("$D/granted")
	w.contain(text)
	parsed := w.parse(text)
	wantUsed := func(want ...string) {
		w.Helper()
		book := grants.Book{}
		w.check(w.sensor.TakeUses(func(uses []grants.Use, _ bool) error { book.Note(parsed, uses); return nil }))
		var got []string
		for _, grant := range book.List(parsed) {
			if !grant.LastUsed.IsZero() && strings.HasPrefix(grant.Path+w.dir, w.dir) {
				got = append(got, grant.Rule+" "+grant.Key+" "+grant.Program+grant.Path)
			}
		}
		if got, want := strings.Join(got, "\n"), w.expand(strings.Join(want, "\n")); got != want {
			w.Errorf("used:\n%s\nwant:\n%s", got, want)
		}
	}
	wantUsed()
	granted.want(allowed, "read $D/keys/a", "udp-sendto 127.0.0.1:9")
	service.want(allowed, "read $D/site/inner/page", "write $D/logs/a", "read $D/keys/a")
	const reads = "programs.service.only_reads only_reads service"
	wantUsed("keys read $D/granted", "keys write service", "port connect $D/granted", reads+"$D/site/inner", reads+"$D/keys",
		"programs.service.only_writes only_writes service$D/logs")
	wantUsed()
	w.Log("a program that goes on using its grant does not hide behind its pass")
	granted.want(allowed, "read $D/keys/a")
	wantUsed("keys read $D/granted")
}
