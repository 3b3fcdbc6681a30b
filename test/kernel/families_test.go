package kernel

import (
	"fmt"
	"testing"

	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/testutil/guest"
)

func TestNoKindOfSocketDialsPastThePolicy(t *testing.T) {
	w := newWorld(t).keys()
	guest.SkipWithoutModules(t)
	if w.sh("find /usr/lib/modules -name 'smc.ko*'") == "" {
		t.Skip("this kernel has no SMC")
	}
	w.sh("modprobe smc; modprobe rds; modprobe sctp; modprobe vsock_loopback")
	w.programs("$D/bin/confined")
	port := w.listen()
	peer, elsewhere := fmt.Sprint("127.0.0.1:", port), fmt.Sprint("127.0.0.2:", port)
	byAddress := []string{"smc " + peer, "sctp-send " + peer, "sctp-connectx " + elsewhere + " " + peer}
	other, confined := w.start("$D/bin/other"), w.start("$D/bin/confined")
	other.want(allowed, "smc "+peer, "rds "+peer)
	vsock := other.do("vsock")

	w.enforce("rules: {kms: {addresses: ['" + peer + "'], connect: [$D/bin/reader]}}")
	w.start("$D/bin/reader").want(allowed, "smc "+peer, "rds "+peer)
	other.want(allowed, "smc "+elsewhere)
	other.want(vsock, "vsock")
	other.want(barred, byAddress...)
	other.want(barred, "rds "+peer)
	w.wantEvents("violation kms deny connect "+peer+" x3", "violation kms deny connect ("+plan.ReasonOtherFamily+")")

	w.enforce(idlePolicy + "\nprograms: {c: {exe: $D/bin/confined, only_connects: ['" + elsewhere + "']}}")
	confined.want(allowed, "smc "+elsewhere)
	confined.want(barred, byAddress...)
	confined.want(barred, "rds "+peer, "vsock")
	w.wantEvents("violation programs.c.only_connects deny connect "+peer+" x3",
		"violation programs.c.only_connects deny connect x2 ("+plan.ReasonOtherFamily+")")

	w.enforce("rules: {keys: {files: [$D/srv/keys], action: isolate}}")
	other.want(refused, "read $D/srv/keys/key")
	other.want(barred, byAddress...)
	other.want(barred, "rds "+peer, "vsock")
}
