// Package doctor tests the real binary on a kernel that was booted without the BPF LSM.
package doctor

import (
	"testing"

	"github.com/lintel/lintel/internal/guest"
	"github.com/lintel/lintel/test/internal/rig"
)

func TestMain(m *testing.M) {
	guest.Main(m, guest.Options{Kernel: "6.12", KernelArgs: []string{"lsm=landlock,yama"}, Binaries: []string{"./cmd/lintel"}})
}

func TestMissingLSM(t *testing.T) {
	rig.Write(t, "/etc/default/grub", "GRUB_CMDLINE_LINUX=\"\"\n")
	for _, command := range []string{"doctor", "run --policy-inline '{version: 1, rules: {a: {files: /srv}}}'", "learn /srv"} {
		rig.Fails(t, "lintel "+command, "landlock,yama,", ",bpf", "/etc/default/grub")
	}
	rig.Shell(t, "lintel unload", "Nothing was loaded")
}
