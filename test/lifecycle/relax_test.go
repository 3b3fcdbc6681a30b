package lifecycle

import (
	"syscall"
	"testing"
	"time"

	"github.com/lintel/lintel/test/internal/rig"
)

func TestARelaxationEndsOnTimeWithTheSensorKilled(t *testing.T) {
	prepare(t)
	rule, other := protect(t, "other")
	rig.Write(t, policyPath, policyWith(rule))
	sensor := rig.Run(t, withPolicy)
	rig.Fails(t, "lintel relax --for 1h --rule kyes --reason typo", "kyes")
	wantEnforcing(t)

	rig.Shell(t, "lintel relax --for 1h --rule keys --reason 'deploys fail'; lintel reload", "Relaxed rule keys until")
	wantVerdict(t, true, ungranted, "read", secret)
	wantVerdict(t, false, ungranted, "read", other)
	sensor.Prints(`"lintel.action":"audit"`)
	rig.Shell(t, "lintel events --all --since 1h", "Relaxed rule keys for 1h0m0s", `reason "deploys fail"; asked by root`)

	sensor.Signal(syscall.SIGKILL).Exits(-1)
	wantVerdict(t, true, ungranted, "read", secret)
	sensor = rig.Run(t, withPolicy)
	rig.Shell(t, "lintel status", "only auditing rule keys", "reason: deploys fail")

	rig.Shell(t, "lintel relax --for 30m --rule other --rule keys --reason more", "Relaxed rule other until", "still holds for rule keys")
	wantVerdict(t, true, ungranted, "read", secret)
	wantVerdict(t, true, ungranted, "read", other)
	rig.Write(t, policyPath, policyWith(""))
	rig.Shell(t, "lintel reload; lintel status", "only auditing rule keys", "only auditing rule other", "reason: more")
	rig.Write(t, policyPath, policyWith(rule))
	rig.Shell(t, "lintel reload; lintel relax --for 0 --rule keys", "rule keys has ended", "still holds for rule other")
	wantVerdict(t, false, ungranted, "read", secret)
	wantVerdict(t, true, ungranted, "read", other)
	rig.Shell(t, "lintel relax --for 0", "rule other has ended")

	// A slow machine may pass the deadline at any step here, so no step counts on being before it.
	rig.Shell(t, "lintel relax --for 4s --reason 'still failing'", "Relaxed all rules")
	deadline := time.Now().Add(4 * time.Second)
	sensor.Signal(syscall.SIGKILL).Exits(-1)
	t.Logf("with the sensor dead and %v left, a read is allowed: %t", time.Until(deadline), allowed(t, ungranted, "read", other))
	time.Sleep(time.Until(deadline))
	wantVerdict(t, false, ungranted, "read", other)
	wantEnforcing(t)

	rig.Shell(t, "date -s @$(($(date +%s) - 600))")
	t.Cleanup(func() { rig.Shell(t, "date -s @$(($(date +%s) + 600))") })
	rig.Run(t, withPolicy)
	rig.Eventually(t, "the end is recorded", func() bool {
		_, status := rig.Try(t, `lintel events --all --since 1h | grep 'has ended (deadline); reason "still failing"'`)
		return status == 0
	})
	if relaxed := rig.Status(t).Relaxed; relaxed != nil {
		t.Errorf("the status has %+v", relaxed)
	}
}
