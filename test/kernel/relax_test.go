package kernel

import (
	"strings"
	"testing"
	"time"
)

func TestRelaxingTurnsRefusalsIntoAudits(t *testing.T) {
	w := newWorld(t).site()
	web := w.start("$D/bin/web")
	w.enforce("programs: {web: {exe: $D/bin/web, only_writes: []}}\nrules: {a: {files: [$D/site], action: kill}, b: {files: [$D/outside]}}")
	t.Cleanup(func() { w.check(w.sensor.Relax(0, "")) })
	if err := w.sensor.Relax(time.Hour, "aa"); err == nil || !strings.Contains(err.Error(), `did you mean "a"?`) {
		t.Errorf("an unknown rule: %v", err)
	}
	w.check(w.sensor.Relax(time.Hour, "a"))
	web.want(allowed, "read $D/site/page")
	web.want(refused, "read $D/outside/secret", "write $D/site/page")
	w.wantEvents("violation a audit read $D/site/page", "violation b deny read $D/outside/secret", webWrite+"$D/site/page")

	// A second relaxation leaves the first, and each ends on its own.
	w.check(w.sensor.Relax(time.Minute, "b"))
	web.want(allowed, "read $D/site/page", "read $D/outside/secret")
	if list := w.sensor.Relaxations(); len(list) != 2 || list[0].Rule != "a" || list[0].Remaining <= time.Minute || list[1].Rule != "b" {
		t.Errorf("the relaxations are %v", list)
	}
	w.check(w.sensor.Relax(0, "b"))
	web.want(allowed, "read $D/site/page")
	web.want(refused, "read $D/outside/secret")
	w.check(w.sensor.Relax(0, ""))

	w.check(w.sensor.Relax(time.Hour, ""))
	web.want(allowed, "write $D/outside/secret")
	w.check(w.sensor.Relax(time.Nanosecond, ""))
	web.want(refused, "write $D/outside/secret")
	if left := w.sensor.Relaxations(); left != nil {
		t.Errorf("%v is left", left)
	}
}
