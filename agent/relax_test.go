package agent

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/signing"
)

const relaxEvent = "lintel.policy.relax"

var outage = control.Terms{For: time.Hour, Rule: "one", Reason: "deploys fail\n; asked by root"}

func (r *rig) relax(terms control.Terms, sign signing.Signer) (control.Reply, error) {
	return control.Client{Socket: r.path("socket"), Terms: terms, Sign: sign}.Call(r.Context(), control.Relax)
}

func (r *rig) mustRelax(terms control.Terms) control.Reply {
	r.Helper()
	reply, err := r.relax(terms, nil)
	r.check(err)
	return reply
}

// awaitModes takes each series of lintel.policy.info as MODE=VALUE.
func (r *rig) awaitModes(want string) {
	r.Helper()
	r.await("the modes are "+want, func() bool {
		var got []string
		for _, series := range regexp.MustCompile(`lintel_mode="(\w+)".* (\d)`).FindAllStringSubmatch(r.metrics(), -1) {
			got = append(got, series[1]+"="+series[2])
		}
		return strings.Join(got, " ") == want
	})
}

func (r *rig) restart() {
	r.Stop()
	r.check(r.Wait())
	r.start()
}

// wantStory waits for the stop, and takes each record of a relaxation as SEVERITY:CAUSE.
func (r *rig) wantStory(want string) {
	r.Helper()
	r.Stop()
	r.check(r.Wait())
	var got []string
	for _, record := range r.recordsWith(map[string]any{"event": relaxEvent}) {
		got = append(got, fmt.Sprint(record["severity"], ":", record["lintel.cause"]))
	}
	if strings.Join(got, " ") != want {
		r.Errorf("the records are %v, want %s", got, want)
	}
}

// wantRelaxed takes what the kernel has, as RULE=REMAINING.
func (r *rig) wantRelaxed(want string) {
	r.Helper()
	var got []string
	for _, relaxation := range (rigKernel{r}).Relaxations() {
		got = append(got, fmt.Sprint(relaxation.Rule, "=", relaxation.Remaining))
	}
	if strings.Join(got, " ") != want {
		r.Errorf("the kernel has %v, want %s", got, want)
	}
}

// wantShown takes what the status has, as RULE:REASON.
func (r *rig) wantShown(want string) {
	r.Helper()
	var got []string
	for _, relaxation := range r.status().Relaxations {
		got = append(got, relaxation.Rule+":"+relaxation.Reason)
	}
	if strings.Join(got, " ") != want {
		r.Errorf("the status has %q, want %q", got, want)
	}
}

func (r *rig) pass(d time.Duration) { r.change(func(s *rigState) { s.uptime += d }) }

func TestARelaxationIsRecordedWithWhoAndWhyAndSoIsItsEnd(t *testing.T) {
	r := newRig(t).start()
	r.awaitModes("enforce=1")
	r.mustRelax(outage)
	r.awaitModes("enforce=0 relaxed=1")
	r.awaitRecord(map[string]any{
		"event": relaxEvent, "severity": "WARN", "process.pid": float64(os.Getpid()), "security_rule.name": "one",
		"lintel.relax.duration": 3600.0, "lintel.relax.reason": `deploys fail\n; asked by root`,
	})
	r.wantRelaxed("one=1h0m0s")
	r.wantShown("one:" + outage.Reason)

	if reply := r.mustRelax(control.Terms{}); len(reply.Changed) != 1 || reply.Changed[0].Reason != outage.Reason {
		t.Errorf("%+v has ended", reply.Changed)
	}
	r.wantShown("")
	r.awaitModes("enforce=1 relaxed=0")
	r.awaitRecord(map[string]any{"event": relaxEvent, "severity": "INFO", "lintel.cause": "command", "process.pid": float64(os.Getpid())})
	if reply := r.mustRelax(control.Terms{}); len(reply.Changed) > 0 {
		t.Errorf("%+v has ended twice", reply.Changed)
	}
	r.mustRelax(outage)
	r.wantStory("WARN:command INFO:command WARN:command INFO:removed")
}

func TestEachRelaxationKeepsItsOwnDeadline(t *testing.T) {
	r := newRig(t)
	r.write("policy.yaml", twoPolicy)
	r.start().mustRelax(control.Terms{For: time.Hour, Rule: "one", Reason: "first"})
	r.mustRelax(control.Terms{For: time.Minute, Reason: "all"})
	r.wantRelaxed("=1m0s one=1h0m0s")
	r.mustRelax(control.Terms{For: 30 * time.Minute, Rule: "one\ntwo", Reason: "shorter"})
	r.wantRelaxed("=1m0s one=1h0m0s two=30m0s")
	r.wantShown(":all one:first two:shorter")
	if longest := r.status().Relaxed; longest == nil || longest.Reason != "first" {
		t.Errorf("the one that ends last is given as %+v", longest)
	}

	r.pass(time.Minute)
	r.awaitRecord(map[string]any{"event": relaxEvent, "lintel.cause": "deadline", "lintel.relax.reason": "all"})
	r.awaitModes("enforce=0 relaxed=1")
	r.mustRelax(control.Terms{For: 2 * time.Hour, Rule: "two", Reason: "longer"})
	r.awaitRecord(map[string]any{"event": relaxEvent, "lintel.cause": "replaced", "lintel.relax.reason": "shorter"})
	r.mustRelax(control.Terms{Rule: "one"})
	r.wantRelaxed("two=2h0m0s")

	r.write("policy.yaml", onePolicy)
	r.check(r.Reload())
	r.wantShown("two:longer")
	r.wantStory("WARN:command WARN:command WARN:command INFO:deadline INFO:replaced WARN:command INFO:command INFO:removed")
}

func TestSeveralRulesAreRelaxedTogetherOrNotAtAll(t *testing.T) {
	r := newRig(t)
	owner := r.signer("owner")
	r.values["lock_key"] = r.path("owner.pub")
	r.write("policy.yaml", twoPolicy)
	_, err := r.start().relax(control.Terms{For: time.Minute, Rule: "one", Reason: "first"}, owner)
	r.check(err)
	_, err = r.relax(control.Terms{For: time.Hour, Rule: "one\ntwo\ntypo", Reason: "all three"}, owner)
	r.wantError(err, `no rule "typo"`)
	_, err = r.relax(control.Terms{For: time.Hour, Rule: "one\n", Reason: "an empty name"}, owner)
	r.wantError(err, "--rule is empty")
	both := control.Terms{For: time.Hour, Rule: "one\ntwo", Reason: "both"}
	_, err = r.relax(both, func(text string) (string, error) { return owner(strings.Replace(text, "one%0Atwo", "one", 1)) })
	r.wantError(err, "not valid")
	r.wantRelaxed("one=1m0s")

	_, err = r.relax(both, owner)
	r.check(err)
	r.wantRelaxed("one=1h0m0s two=1h0m0s")
	for _, rule := range []string{"one", "two"} {
		r.awaitRecord(map[string]any{"event": relaxEvent, "severity": "WARN", "security_rule.name": rule, "lintel.relax.reason": "both"})
	}
}

func TestTheEndIsRecordedOnceWithItsCauseWhenNoSensorSawIt(t *testing.T) {
	reboot := func(s *rigState) { s.bootID, s.uptime, s.relaxedUntil = "second", 3*time.Hour, nil }
	for name, c := range map[string]struct {
		meanwhile func(*rigState)
		// left is what the wall clock then says is left of the hour.
		left time.Duration
		want string
	}{
		"it runs out":                        {func(s *rigState) { s.uptime += time.Hour }, 0, "deadline"},
		"it runs out, and the clock is back": {func(s *rigState) { s.uptime += time.Hour }, 24 * time.Hour, "deadline"},
		"an unload, and the clock is ahead":  {func(s *rigState) { s.relaxedUntil = nil }, -24 * time.Hour, "removed"},
		"a reboot before its end":            {reboot, -time.Hour, "removed"},
		"a reboot after its end":             {reboot, -4 * time.Hour, "deadline"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.values["persist"] = "true"
			r.start().mustRelax(outage)
			r.restart()
			r.awaitModes("relaxed=1")
			r.wantShown("one:" + outage.Reason)
			r.Stop()
			r.check(r.Wait())

			r.change(c.meanwhile)
			stored, err := os.ReadFile(r.path("state/relaxation.json"))
			r.check(err)
			until := `"until":"` + time.Now().Add(c.left).Format(time.RFC3339) + `"`
			r.write("state/relaxation.json", regexp.MustCompile(`"until":".*?"`).ReplaceAllString(string(stored), until))
			r.start().awaitRecord(map[string]any{"event": relaxEvent, "severity": "INFO", "security_rule.name": "one"})
			r.restart()
			r.mustRelax(control.Terms{})
			r.wantStory("WARN:command INFO:" + c.want)
		})
	}
}

func TestARelaxationOfFormat1OpensWhole(t *testing.T) {
	const stored = `{"version":1,"value":{"until":"2020-01-02T03:04:05.6Z","rule":"one","reason":"earlier"}}`
	for name, inKernel := range map[string]map[string]time.Duration{"ended": nil, "holding": {"one": time.Minute}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.check(os.Mkdir(r.path("state"), 0o700))
			r.write("state/relaxation.json", stored)
			r.change(func(s *rigState) { s.relaxedUntil = inKernel })
			if r.start(); inKernel != nil {
				r.wantShown("one:earlier")
				r.pass(time.Minute)
			}
			r.awaitRecord(map[string]any{"event": relaxEvent, "security_rule.name": "one", "lintel.relax.reason": "earlier"})
			r.wantStory("INFO:deadline")
		})
	}
}

func TestARelaxationThatIsRefusedChangesNothing(t *testing.T) {
	r := newRig(t)
	owner, other := r.signer("owner"), r.signer("other")
	r.values["lock_key"] = r.path("owner.pub")
	_, err := r.start().relax(control.Terms{For: time.Hour}, owner)
	r.wantError(err, "--reason")
	_, err = r.relax(outage, other)
	r.wantError(err, "not valid")
	_, err = r.relax(outage, func(text string) (string, error) { return owner(strings.Replace(text, "/1h0m0s/", "/1s/", 1)) })
	r.wantError(err, "not valid")
	r.fail("relax")
	_, err = r.relax(outage, owner)
	r.wantError(err, errInjected.Error())
	r.awaitModes("enforce=1")
	r.wantRelaxed("")
	r.awaitRecord(map[string]any{"event": relaxEvent, "error.type": "signature", "process.pid": float64(os.Getpid()), "lintel.relax.duration": 3600.0})

	r.on("relax", nil)
	_, err = r.relax(outage, owner)
	r.check(err)
	_, err = r.relax(control.Terms{}, other)
	r.wantError(err, "not valid")
	r.wantStory("ERROR:command ERROR:command ERROR:command WARN:command ERROR:command")
}

func TestADiskThatRefusesDoesNotHoldUpARelaxation(t *testing.T) {
	r := newRig(t).start()
	r.check(os.MkdirAll(r.path("state/relaxation.json/in-the-way"), 0o700))
	r.mustRelax(outage)
	r.wantRelaxed("one=1h0m0s")
	if !strings.Contains(r.log.String(), "may be recorded twice or not at all") {
		t.Errorf("the log is:\n%s", &r.log)
	}
}
